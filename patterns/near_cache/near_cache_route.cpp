#include "patterns/near_cache/near_cache_route.h"

#include "proxy/base/format.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

constexpr FieldMask kCachedFields = kValue | kFlags | kCas | kTtl;
constexpr uint8_t kMinReadCount = 2;

}  // namespace

NearCacheRoute::NearCacheRoute(const RouteContext& context, Route& child, Backend& backend,
                               const NearCacheOptions& options, size_t worker_count,
                               GroupHasher group_hasher)
    : Pattern(context, child, backend),
      options_(options),
      group_hasher_(std::move(group_hasher)),
      store_(context.state.get_or_create<NearCacheStore>(options.size / worker_count)) {}

std::string NearCacheRoute::format_summary() const {
  return format_string("near_cache (max_age {}ms, size {}KiB)", options_.max_age / 1ms,
                       options_.size >> 10);
}

void NearCacheRoute::submit(Call& call) {
  if (call.request().op == Op::Get) return read(call);
  if (call.request().op != Op::Inspect) {
    generations().invalidate(call.key().hash);
    call.push_handler(*this);
  }
  child().submit(call);
}

// A fetch that was submitted while the write was in flight may have reached the node first.
void NearCacheRoute::on_complete(Call& call) {
  generations().invalidate(call.key().hash);
  call.invoke_next_handler();
}

void NearCacheRoute::read(Call& call) {
  const Instant now = worker().now;
  NearCacheEntry* entry = store_.find(call.key());
  if (entry != nullptr) {
    if (entry->read_count < UINT8_MAX) ++entry->read_count;
    entry->read_at = now;
    if (can_answer(call, *entry)) return answer_from_cache(call, *entry);
  }
  if (!call.fetches(kValue)) return child().submit(call);
  if (entry != nullptr) {
    entry->refetch_at = kNever;
    return fetch_and_cache(call, std::max<uint8_t>(entry->read_count / 2, kMinReadCount)).spawn();
  }
  const uint8_t read_count = store_.count_read(call.key().hash, now);
  read_count < kMinReadCount ? child().submit(call) : fetch_and_cache(call, read_count).spawn();
}

bool NearCacheRoute::can_answer(const Call& call, const NearCacheEntry& entry) const {
  return worker().now < std::min(entry.refetch_at, entry.expires_at) &&
         entry.generation == get_generation(entry.hash, entry.group_hash) &&
         (entry.has_no_recache_state || !call.fetches(kRecacheState)) &&
         worker().memory.can_allocate(entry.size);
}

// The value is copied, so a slow client uses memory under `memory_limit` and none of the store's.
void NearCacheRoute::answer_from_cache(Call& call, const NearCacheEntry& entry) {
  ++counters().near_hits;
  Reply& reply = call.mutable_reply();
  reply.present_fields = kCachedFields | kSize;
  reply.flags = entry.flags;
  reply.size = entry.size;
  reply.cas = entry.cas;
  if (entry.ttl != kNoExpiry) reply.ttl = entry.ttl - (worker().now - entry.fetched_at) / 1s;
  if (call.fetches(kValue)) reply.value = SharedBuffer(worker().memory, entry.value());
  worker().complete(call);
}

Task<> NearCacheRoute::fetch_and_cache(Call& call, uint8_t read_count) {
  const uint64_t key_hash = call.key().hash;
  const uint64_t group_hash = group_hasher_(call.key());
  const FetchStart start{worker().now, group_hash, get_generation(key_hash, group_hash),
                         read_count};
  call.options.extra_fields |= kCachedFields;
  co_await submit_async(child(), call);
  if (start.generation == get_generation(key_hash, group_hash)) cache_reply(call, start);
  worker().complete(call);
}

void NearCacheRoute::cache_reply(const Call& call, const FetchStart& start) {
  const Reply& reply = call.reply();
  NearCacheEntry* entry = store_.find(call.key());
  if (entry != nullptr && entry->generation == start.generation && entry->fetched_at > start.time) {
    return;
  }
  const Duration lifetime = compute_lifetime(reply);
  if (start.time + lifetime <= worker().now) {
    if (entry != nullptr) store_.erase(*entry);
    return;
  }
  entry = store_.insert(call.key(), reply.value.view(), start.read_count, worker().now);
  if (entry == nullptr) return;
  entry->group_hash = start.group_hash;
  entry->fetched_at = start.time;
  entry->refetch_at = start.time + lifetime - lifetime / 4;
  entry->expires_at = start.time + lifetime;
  entry->cas = reply.cas;
  entry->ttl = reply.ttl;
  entry->generation = start.generation;
  entry->flags = reply.flags;
  entry->has_no_recache_state = call.fetches(kRecacheState);
}

Duration NearCacheRoute::compute_lifetime(const Reply& reply) const {
  if (!reply.ok() || reply.won || reply.stale || reply.claimed) return 0s;
  if (reply.ttl == kNoExpiry) return options_.max_age;
  // Node clocks have a resolution of one second, so a TTL of n can expire after just over n - 1.
  return std::min<Duration>(options_.max_age, std::chrono::seconds(reply.ttl - 1));
}

}  // namespace mcsidecar
