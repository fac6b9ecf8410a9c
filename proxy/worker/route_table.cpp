#include "proxy/worker/route_table.h"

#include <set>

namespace mcsidecar {

void RouteTable::on_record_loaded(const std::string& pool) {
  for (RouteEntry& route : routes_) route.is_awaiting_record &= route.config.pool != pool;
}

const EpochPools* RouteTable::find_epoch_pools(const std::string& pool) const {
  const auto entry = epochs_by_pool_.find(pool);
  return entry == epochs_by_pool_.end() ? nullptr : &entry->second;
}

std::vector<const Pool*> RouteTable::get_all_pools() const {
  std::vector<const Pool*> all_pools;
  all_pools.reserve(pools_.size());
  for (const Pool& pool : pools_) all_pools.push_back(&pool);
  for (const auto& [name, epochs] : epochs_by_pool_) {
    for (const Pool& pool : epochs.pools()) all_pools.push_back(&pool);
  }
  return all_pools;
}

std::vector<Node*> RouteTable::get_nodes(const std::string& pool) const {
  std::vector<Node*> nodes;
  std::set<Node*> seen;
  for (const Pool* candidate : get_all_pools()) {
    if (candidate->options().name != pool) continue;
    for (size_t index = 0; index < candidate->size(); ++index) {
      if (seen.insert(&candidate->node(index)).second) nodes.push_back(&candidate->node(index));
    }
  }
  return nodes;
}

}  // namespace mcsidecar
