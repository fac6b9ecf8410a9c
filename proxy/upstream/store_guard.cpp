#include "proxy/upstream/store_guard.h"

#include "proxy/protocol/node/text_node_codec.h"

namespace mcsidecar {

namespace {

// Whether `item` can be the result of `store`.
bool matches_store(const Reply& item, const Request& store) {
  const std::string_view value = item.value.view();
  if (store.mode == StoreMode::Append) return value.ends_with(store.value.view());
  if (store.mode == StoreMode::Prepend) return value.starts_with(store.value.view());
  return value == store.value.view() && item.flags == store.flags;
}

}  // namespace

void StoreGuard::send_store(Call& store) {
  const Request& request = store.request();
  if (request.value_rejection != ValueRejection::None ||
      compute_item_size(store, node_.info.has_cas) > node_.info.item_limit) {
    return reject_value(store).spawn();
  }
  const bool must_keep_item = !node_.info.has_evictions && !request.is_meta &&
                              !request.overwrites() && !node_.security->is_binary();
  if (must_keep_item) {
    set_wire_options(store);
    if (!has_classic_store_form(store)) return test_allocation_and_send(store).spawn();
    if (store.fetch_fields() != 0) return send_classic_and_read_cas(store).spawn();
  }
  node_.connection->submit(store);
}

// Has the effects that the node's own rejection would have.
Task<> StoreGuard::reject_value(Call& store) {
  const Request& request = store.request();
  const bool is_binary_set = request.mode == StoreMode::Set && request.requests(kCas);
  if (request.overwrites() || request.is_meta || is_binary_set) {
    InternalCall erase(make_delete_request(), store.key(),
                       {.skip_invalidation_on_failure = !request.overwrites()});
    co_await submit_async(*node_.connection, erase);
  }
  const bool is_out_of_memory = request.value_rejection == ValueRejection::OutOfMemory;
  node_.worker.complete(store, is_out_of_memory ? Status::OutOfMemory : Status::TooLarge);
}

// If another client changes the item between the two commands, the reply has a CAS value that never
// matches, which is equivalent to the outdated one that the store had.
Task<> StoreGuard::send_classic_and_read_cas(Call& store) {
  Request request = store.request();
  request.requested_fields = 0;
  InternalCall classic_store(std::move(request), store.key());
  InternalCall get(make_get_request(kValue | kFlags | kCas), store.key(),
                   {.skip_lru_bump = true, .skip_retry = true});
  WaitGroup group;
  group.submit(*node_.connection, classic_store);
  group.submit(*node_.connection, get);
  co_await group.wait();

  Reply reply = classic_store.reply();
  if (reply.ok()) {
    const bool is_current = get.reply().ok() && matches_store(get.reply(), store.request());
    reply.present_fields = kCas;
    reply.cas = is_current ? get.reply().cas : kUnmatchableCas;
  }
  node_.worker.complete(store, std::move(reply));
}

// The test is a classic cas of the same item size that cannot match, so it changes nothing.
Task<> StoreGuard::test_allocation_and_send(Call& store) {
  const Request& request = store.request();
  Key test_key;
  while (test_key.size() < store.key().bytes.size()) test_key.push_back('~');
  InternalCall test(
      {.op = Op::Store, .flags = request.flags, .cas = kUnmatchableCas, .value = request.value},
      test_key);
  co_await submit_async(*node_.connection, test);
  if (test.reply().is_error()) co_return node_.worker.complete(store, test.reply());
  if (node_.connection == nullptr) co_return node_.fail(store, {.status = Status::NodeFailed});
  node_.connection->submit(store);
}

}  // namespace mcsidecar
