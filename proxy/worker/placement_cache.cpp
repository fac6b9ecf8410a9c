#include "proxy/worker/placement_cache.h"

namespace mcsidecar {

PlacementCache::Result PlacementCache::request_placement(const PoolOptions& pool) {
  // Workers read a record at about the same time, and each keeps the placements that it uses.
  constexpr size_t kMaxEntryCount = 8;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.nodes == pool.nodes && entry.options == pool.placement) return entry.result;
  }
  if (entries_.size() == kMaxEntryCount) entries_.erase(entries_.begin());
  const auto promise = std::make_shared<std::promise<std::shared_ptr<const Placement>>>();
  entries_.push_back({pool.nodes, pool.placement, promise->get_future()});
  executor_([promise, pool] { promise->set_value(make_placement(pool)); });
  return entries_.back().result;
}

}  // namespace mcsidecar
