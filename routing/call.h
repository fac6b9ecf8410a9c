// One key's request and reply, and its stack of completion handlers, in a chain of routes.
//
// The request and the key are immutable. A route that needs a different request or key sends an
// InternalCall instead. A route may add to a call's `options` and may change its reply.
//
// A route completes each call that it accepts exactly once, through WorkerContext::complete, and
// never inside submit(). There is no cancellation: a call's owner keeps it alive until then.
#pragma once

#include <array>
#include <cstdlib>

#include "proxy/base/intrusive_list.h"
#include "proxy/protocol/exchange.h"

namespace mcsidecar {

class Call;

class CompletionHandler {
 public:
  virtual void on_complete(Call& call) = 0;

 protected:
  ~CompletionHandler() = default;
};

// A route's queue in which one client's read waits for another client's write.
class CancellableWait {
 public:
  // Completes `call` now, because its client has sent more commands or has disconnected.
  virtual void cancel(Call& call) = 0;

 protected:
  ~CancellableWait() = default;
};

// The client connection state that is visible to routes. It outlives its calls.
struct ClientContext {
  uint64_t id = 0;          // Unique within a worker, and never 0.
  uint64_t read_count = 0;  // The number of socket reads so far.
  bool may_wait = false;    // Its only pending read is for one key, and no command follows it.
  CancellableWait* wait = nullptr;
  Call* waiting_call = nullptr;
};

// How the layers below should send a call. None of it is visible to the client.
struct SendOptions {
  FieldMask extra_fields = 0;  // Fetched in addition to the request's fields.
  bool primary_only = false;   // Bypass replicas and fallback pools.
  bool skip_lru_bump = false;  // Do not count as an access to the item, where the node allows that.
  bool allow_recovering_node = false;         // A node that is reconnected but not up may answer.
  bool skip_invalidation_on_failure = false;  // Do not delete the key later if this write fails.
  bool skip_retry = false;                    // Do not resend this Get after a disconnect.
};

// For the sidecar's own reads of an item that it is about to change or replicate.
inline constexpr SendOptions kInspectPrimary{.primary_only = true, .skip_lru_bump = true};

class Call : public ListHook<Call>, public Exchange {
 public:
  // RouteChain checks each chain against this when the routes are built.
  static constexpr size_t kMaxHandlerCount = 12;

  // `request` and the bytes of `key` must outlive the call.
  Call(const Request& request, const HashedKey& key, ClientContext* sender = nullptr)
      : Exchange(request, key), client(sender), client_key_hash(key.hash) {}

  FieldMask fetch_fields() const { return request().requested_fields | options.extra_fields; }
  bool fetches(FieldMask fields) const { return (fetch_fields() & fields) != 0; }

  // Handlers run last in, first out. Each, except the owner's, must invoke the next one or
  // complete the call again.
  void push_handler(CompletionHandler& handler) {
    if (handler_count_ == kMaxHandlerCount) std::abort();
    handlers_[handler_count_++] = &handler;
  }
  void invoke_next_handler() { handlers_[--handler_count_]->on_complete(*this); }

  // Prepares a completed call to be submitted again.
  void reset() {
    set_reply({});
    was_resent = false;
  }

  ClientContext* client;     // Null for the sidecar's own calls.
  uint64_t client_key_hash;  // The hash of the key before any route rewrote it.

  // Used by the node that has the call.
  Call* next_coalesced = nullptr;
  bool was_resent = false;
  bool ends_batch = false;

  SendOptions options;

 private:
  size_t handler_count_ = 0;
  std::array<CompletionHandler*, kMaxHandlerCount> handlers_;
};

// The request and key of an InternalCall. It is a base class so that it is constructed first.
struct InternalCallStorage {
  Request owned_request;
  Key owned_key;
};

// A call that owns its request and a copy of its key.
class InternalCall : private InternalCallStorage, public Call {
 public:
  InternalCall(Request request, const HashedKey& key, SendOptions send_options = {})
      : InternalCallStorage{std::move(request), Key(key.bytes)},
        Call(owned_request, {owned_key, key.hash}) {
    options = send_options;
  }
  InternalCall(Request request, std::string_view key, SendOptions send_options = {})
      : InternalCall(std::move(request), HashedKey(key), send_options) {}

  // A replacement for `parent`, with the same client and options.
  InternalCall(Request request, const HashedKey& key, const Call& parent)
      : InternalCall(std::move(request), key, parent.options) {
    client = parent.client;
    client_key_hash = parent.client_key_hash;
  }
};

inline Request make_get_request(FieldMask fields) {
  return {.op = Op::Get, .requested_fields = fields};
}

// With `cas`, the delete applies only to that version of the item.
inline Request make_delete_request(std::optional<uint64_t> cas = std::nullopt) {
  return {.op = Op::Delete, .cas = cas};
}

}  // namespace mcsidecar
