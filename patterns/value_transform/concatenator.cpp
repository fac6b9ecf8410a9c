#include "patterns/value_transform/concatenator.h"

#include "routing/ttl.h"

namespace mcsidecar {

namespace {
constexpr unsigned kMaxConcatenateAttempts = 64;
}

Concatenator::Concatenator(const RouteContext& context, ValueStore& values, const Backend& backend)
    : worker_(context.scope.worker),
      route_id_(context.id),
      values_(values),
      backend_(backend),
      lock_queues_(worker_.shared_tables.get_or_create<KeyLock::Queues>()) {}

Task<> Concatenator::concatenate(Call& call) {
  // With the lock, this task conflicts only with other workers.
  KeyLock lock(worker_, lock_queues_, route_id_.make_key(call.key().hash));
  if (!lock.is_acquired()) co_await lock.event().wait();
  for (unsigned attempt = 0; attempt < kMaxConcatenateAttempts; ++attempt) {
    if (attempt > 1) {
      const Duration backoff = worker_.next_random() % (attempt * 100UL) * 1us;
      co_await lock.event().wait_for(backoff);
    }
    std::optional<Reply> reply = co_await try_concatenate(call.request(), call.key());
    if (reply) co_return worker_.complete(call, std::move(*reply));
  }
  worker_.complete(call, make_error("SERVER_ERROR the value keeps changing"));
}

Task<std::optional<Reply>> Concatenator::try_concatenate(const Request& request,
                                                         const HashedKey& key) {
  const ValueOptions& options = values_.options();
  const bool can_read_ttl = backend_.supports_meta();
  Request get_request = make_get_request(kValue | kFlags | kCas | (can_read_ttl ? kTtl : 0));
  InternalCall get(std::move(get_request), key, kInspectPrimary);
  co_await submit_async(values_.storage(), get);
  Reply& old_item = get.mutable_reply();
  const bool is_encoded = values_.needs_decoding(get);
  std::optional<Manifest> old_manifest;
  if (is_encoded && old_item.size <= EnvelopeCodec::kMaxManifestSize) {
    old_manifest = values_.codec().decode_value(key.bytes, old_item).manifest;
  }
  if (is_encoded) co_await values_.decode_reply(get, true);
  if (old_item.is_error()) co_return std::move(old_item);

  const bool is_append = request.mode == StoreMode::Append;
  const std::string_view front = (is_append ? old_item.value : request.value).view();
  const std::string_view back = (is_append ? request.value : old_item.value).view();
  const size_t size = front.size() + back.size();
  const bool has_cas_mismatch =
      old_item.ok() && request.cas.value_or(0) != 0 && request.cas != old_item.cas;
  const bool stays_plain = !is_encoded && !options.encrypt && !envelope::has_marker(front, back) &&
                           (!options.split || size <= std::min(values_.compute_capacity(key, size),
                                                               options.split->max_size));

  // Without a CAS value it could undo another write, or prepend to that write's envelope.
  const bool needs_cas = !stays_plain || (!is_append && (options.compress || options.split));
  if (needs_cas && old_item.ok() && old_item.cas == 0) {
    co_return make_error("SERVER_ERROR a node run with -C cannot add to this value safely");
  }

  if (stays_plain) {
    // Even a write that must fail is sent, because the reply depends on the node's version.
    Request conditional = request;
    conditional.cas = old_item.ok() && !has_cas_mismatch ? old_item.cas : kUnmatchableCas;
    InternalCall write(std::move(conditional), key);
    co_await submit_async(values_.storage(), write);
    if (!has_cas_mismatch && write.reply().status == Status::Exists) co_return std::nullopt;
    co_return write.reply();
  }
  if (has_cas_mismatch) co_return Reply{.status = Status::Exists};
  if (old_item.is_miss() && !request.create_ttl) co_return Reply{.status = Status::NotStored};
  if (!can_read_ttl) {
    co_return make_error("SERVER_ERROR a node with SASL cannot rewrite a value and keep its TTL");
  }
  Reply reply = co_await store_concatenation(request, key, std::move(old_item));
  if (reply.is_precondition_failure()) co_return std::nullopt;
  if (reply.ok() && old_manifest) co_await values_.chunks().expire_chunks(*old_manifest);
  co_return reply;
}

// Stores the whole concatenated value, on the condition that `old_item` is still current.
Task<Reply> Concatenator::store_concatenation(Request request, const HashedKey& key,
                                              Reply old_item) {
  const size_t size = old_item.value.size() + request.value.size();
  if (size > worker_.memory.max_value_size()) co_return Reply{.status = Status::TooLarge};
  co_await wait_for_memory(*this, size);
  if (!worker_.memory.can_allocate(size)) co_return Reply{.status = Status::OutOfMemory};
  SharedBuffer value(worker_.memory, size);
  if (request.mode == StoreMode::Prepend) std::swap(old_item.value, request.value);
  write_text(value.data(), old_item.value.view(), request.value.view());
  old_item.value = {};
  request.value = std::move(value);

  request.mode = old_item.ok() ? StoreMode::Replace : StoreMode::Add;
  request.ttl = old_item.ok() ? make_ttl(old_item.ttl, worker_.unix_time()) : request.create_ttl;
  request.cas = old_item.cas != 0 ? std::optional(old_item.cas) : std::nullopt;
  if (old_item.ok()) request.flags = old_item.flags;
  request.create_ttl.reset();
  request.invalidate = false;
  // Under the meta rules a store that is too large deletes the item, but flag E needs them.
  request.is_meta = request.new_cas.has_value();
  co_return co_await values_.store_value(std::move(request), key);
}

Reply Concatenator::make_error(std::string_view line) const {
  return Reply::make_error(worker_.memory, line);
}

}  // namespace mcsidecar
