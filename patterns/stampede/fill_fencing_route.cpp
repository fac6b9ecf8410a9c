#include "patterns/stampede/fill_fencing_route.h"

#include "proxy/base/byte_order.h"
#include "proxy/protocol/derived_keys.h"

namespace mcsidecar {

namespace {

// A load that takes longer than this is not fenced.
constexpr std::chrono::seconds kMissRecordTtl = 60s;
constexpr int32_t kFenceTtl = kMissRecordTtl.count() + 2;
constexpr uint64_t kNoToken = 0;

Key make_fence_key(const Call& call) {
  return make_derived_key(call.key().bytes, KeyKind::Fence);
}

uint64_t generate_token(WorkerContext& worker) {
  return worker.next_random() | 1;
}

Request make_fence_store(MemoryPool& memory, uint64_t token, StoreMode mode, uint64_t cas = 0) {
  std::array<char, 20> digits{};
  return {.op = Op::Store,
          .mode = mode,
          .ttl = kFenceTtl,
          .cas = cas != 0 ? std::optional(cas) : std::nullopt,
          .value = SharedBuffer(memory, {digits.data(), write_text(digits.data(), token)})};
}

uint64_t parse_token(const Reply& fence) {
  return fence.ok() ? parse_number<uint64_t>(fence.value.view()).value_or(kNoToken) : kNoToken;
}

uint64_t get_client_id(const Call& call) {
  return call.client == nullptr ? 0 : call.client->id;
}

}  // namespace

FillFencingRoute::FillFencingRoute(const RouteContext& context, Route& child, Backend& backend,
                                   WallTime epoch_start)
    : Pattern(context, child, backend),
      tables_(worker().shared_tables.get_or_create<Tables>()),
      epoch_mask_(static_cast<uint64_t>(epoch_start.time_since_epoch().count())) {}

StateKey FillFencingRoute::make_connection_key(const Call& call) const {
  return make_state_key(combine_hashes(call.client_key_hash, get_client_id(call)));
}

void FillFencingRoute::submit(Call& call) {
  const Request& request = call.request();
  if (request.is_fetch() || request.op == Op::Inspect) {
    if (request.is_read()) call.push_handler(*this);
    return child().submit(call);
  }
  const bool may_be_fill =
      request.stores_whole_value() && !request.cas && request.mode != StoreMode::Replace;
  const std::optional<FillToken> token = may_be_fill ? take_fill_token(call) : std::nullopt;
  (token ? fill(call, *token) : delete_fence_then_submit(call)).spawn();
}

void FillFencingRoute::on_complete(Call& call) {
  const bool reads_as_miss = call.reply().is_miss() || call.reply().status == Status::NodeDown;
  if (reads_as_miss) return record_miss(call).spawn();
  if (MissRecord* record = tables_.by_connection.find(make_connection_key(call))) {
    record->has_later_hit = true;
  }
  call.invoke_next_handler();
}

// The miss completes afterwards, so the app's load cannot start before the fence exists.
Task<> FillFencingRoute::record_miss(Call& miss) {
  InternalCall add(make_fence_store(worker().memory, generate_token(worker()), StoreMode::Add),
                   make_fence_key(miss));
  InternalCall get({.op = Op::Touch, .requested_fields = kValue | kCas, .ttl = kFenceTtl},
                   add.key());
  CallSink& fence_node = backend().get_metadata_node(miss.key());
  WaitGroup group;
  group.submit(fence_node, add);
  group.submit(fence_node, get);
  co_await group.wait();

  const Instant expiry = worker().now + kMissRecordTtl;
  const uint64_t token = parse_token(get.reply()) ^ epoch_mask_;
  tables_.by_connection.find_or_insert(make_connection_key(miss)) = {expiry, token};
  PendingMisses& pending = tables_.by_key.find_or_insert(make_state_key(miss.client_key_hash));
  if (pending.keep_until <= worker().now) pending = {expiry, token};
  ++pending.count;
  worker().complete(miss);
}

// Returns nothing if `store` is not a fill.
auto FillFencingRoute::take_fill_token(const Call& store) -> std::optional<FillToken> {
  std::optional<FillToken> token;
  if (MissRecord* record = tables_.by_connection.find(make_connection_key(store))) {
    if (record->keep_until > worker().now) token = {record->token, !record->has_later_hit};
    tables_.by_connection.erase(*record);
  }
  PendingMisses* pending = find_pending_misses(store);
  if (pending == nullptr || pending->keep_until <= worker().now) return token;
  if (!token && pending->last_writer_id == get_client_id(store)) return token;
  if (!token) token = {pending->oldest_token, false};
  if (--pending->count == 0) tables_.by_key.erase(*pending);
  return token;
}

Task<> FillFencingRoute::fill(Call& call, FillToken fill_token) {
  CallSink& fence_node = backend().get_metadata_node(call.key());
  InternalCall get(make_get_request(kValue | kCas), make_fence_key(call));
  co_await submit_async(fence_node, get);
  // The key's node is down too, so the write fails or falls back as it would without a fence.
  if (get.reply().status == Status::NodeDown) co_return child().submit(call);

  const uint64_t current_token = parse_token(get.reply());
  bool is_fresh = current_token != kNoToken && (current_token ^ epoch_mask_) == fill_token.token;
  const uint64_t new_token = generate_token(worker());
  InternalCall swap(make_fence_store(worker().memory, new_token, StoreMode::Set, get.reply().cas),
                    get.key());
  if (is_fresh) {
    co_await submit_async(fence_node, swap);
    is_fresh = swap.reply().ok();
  }
  if (is_fresh) {
    co_await submit_async(child(), call);
    get.reset();
    if (call.reply().ok()) co_await submit_async(fence_node, get);
    if (!call.reply().ok() || parse_token(get.reply()) == new_token) {
      co_return worker().complete(call);
    }
  }

  ++counters().fills_rejected;
  // Otherwise each miss that is never filled would cause one ordinary write to be rejected.
  PendingMisses* pending = fill_token.is_certain_fill ? nullptr : find_pending_misses(call);
  if (pending != nullptr) tables_.by_key.erase(*pending);

  const bool was_stored = is_fresh;
  InternalCall delete_key(make_delete_request(), call.key());
  if (was_stored || (!fill_token.is_certain_fill && call.request().overwrites())) {
    InternalCall delete_fence(make_delete_request(), get.key());
    if (!was_stored) co_await submit_async(fence_node, delete_fence);
    co_await submit_async(child(), delete_key);
  }
  const bool has_failed =
      get.reply().is_error() || swap.reply().is_error() || delete_key.reply().is_error();
  worker().complete(call, has_failed ? Status::NodeFailed : Status::NotStored);
}

Task<> FillFencingRoute::delete_fence_then_submit(Call& call) {
  if (PendingMisses* pending = find_pending_misses(call)) {
    pending->last_writer_id = get_client_id(call);
  }
  InternalCall delete_fence(make_delete_request(), make_fence_key(call));
  co_await submit_async(backend().get_metadata_node(call.key()), delete_fence);
  child().submit(call);
}

}  // namespace mcsidecar
