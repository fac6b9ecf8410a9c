// Executes an append or a prepend as a read-modify-write, where a node's own concatenation could
// corrupt an envelope or create a false one. The write is conditional on the CAS value that was
// read, and is retried if another client changed the item.
#pragma once

#include "patterns/value_transform/key_lock.h"
#include "patterns/value_transform/value_store.h"

namespace mcsidecar {

class Concatenator {
 public:
  Concatenator(const RouteContext& context, ValueStore& values, const Backend& backend);

  // Whether `request` needs this class even on a route that transforms no value. Bytes that a node
  // appends to an envelope are read as the end of its value, so most appends do not.
  static bool is_required_on_any_route(const Request& request) {
    return request.op == Op::Store && (request.mode == StoreMode::Prepend ||
                                       (request.mode == StoreMode::Append &&
                                        envelope::may_complete_marker(request.value.view())));
  }

  // Completes `call`.
  Task<> concatenate(Call& call);

  AsyncScope& scope() const { return values_.scope(); }

 private:
  // Returns nothing if the item changed after it was read, so that the write had no effect.
  Task<std::optional<Reply>> try_concatenate(const Request& request, const HashedKey& key);
  Task<Reply> store_concatenation(Request request, const HashedKey& key, Reply old_item);
  Reply make_error(std::string_view line) const;

  WorkerContext& worker_;
  RouteId route_id_;
  ValueStore& values_;
  const Backend& backend_;
  KeyLock::Queues& lock_queues_;
};

}  // namespace mcsidecar
