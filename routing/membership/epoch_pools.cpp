#include "routing/membership/epoch_pools.h"

#include <algorithm>
#include <set>

#include "proxy/base/format.h"
#include "proxy/protocol/derived_keys.h"

namespace mcsidecar {

size_t MigrationSchedule::find_epoch(WallTime time) const {
  size_t epoch = 0;
  while (epoch + 1 < epochs.size() && epochs[epoch + 1].start_time <= time) ++epoch;
  return epoch;
}

Key make_record_key(const PoolOptions& pool) {
  return make_derived_key(pool.name, KeyKind::Handover, '1');
}

Key make_epoch_watermark_key(const PoolOptions& pool, RecordTime start_time) {
  return make_derived_key(format_string("{}:{}", pool.name, start_time.time_since_epoch().count()),
                          KeyKind::Handover, 'f');
}

EpochPools::EpochPools(std::shared_ptr<const MigrationSchedule> schedule, std::deque<Pool> pools)
    : schedule_(std::move(schedule)), pools_(std::move(pools)) {
  for (const EpochPlacement& epoch : schedule_->epochs)
    watermark_keys_.push_back(make_epoch_watermark_key(epoch.options, epoch.start_time));
  std::set<Node*> nodes;
  for (const Pool& pool : pools_) {
    for (size_t index = 0; index < pool.size(); ++index) nodes.insert(&pool.node(index));
  }
  for (size_t index = 0; index < pools_.back().size(); ++index) {
    nodes.erase(&pools_.back().node(index));
  }
  removed_nodes_.assign(nodes.begin(), nodes.end());
}

EpochPools::KeyLocation EpochPools::locate_key(const HashedKey& key, WallTime now,
                                               bool may_fail_over) const {
  std::array<Node*, MembershipRecord::kMaxEpochs> owners{};
  for (size_t epoch = 0; epoch < pools_.size(); ++epoch)
    owners[epoch] = &pools_[epoch].get_primary(key);
  const auto find_next_move = [&](size_t from) {
    size_t epoch = from;
    while (epoch < pools_.size() && owners[epoch] == owners[from]) ++epoch;
    return epoch;
  };
  const auto can_fail_over = [&](size_t epoch) {
    return may_fail_over && std::ranges::binary_search(removed_nodes_, owners[epoch]);
  };
  const auto get_owner = [&](Node* node) {
    return KeyOwner{node, static_cast<size_t>(std::ranges::find(owners, node) - owners.begin())};
  };

  size_t current = schedule_->find_epoch(now);
  while (can_fail_over(current) && !owners[current]->is_up()) current = find_next_move(current);
  const Duration pause = schedule_->pause;
  KeyLocation location{.owner = get_owner(owners[current]),
                       .is_window_ending = now + pause >= schedule_->end_time};
  for (size_t epoch = current; epoch-- > 0;) {
    if (owners[epoch] == location.owner.node) continue;
    if (std::ranges::count(location.sources, owners[epoch], &KeyOwner::node) > 0) continue;
    location.sources.push_back(get_owner(owners[epoch]));
  }
  if (const size_t next = find_next_move(current); next < pools_.size()) {
    const Duration left = schedule_->epochs[next].start_time - now;
    if (left <= pause) location.write_pause = left;
    if (can_fail_over(current)) location.next_owner = owners[next];
  }
  return location;
}

}  // namespace mcsidecar
