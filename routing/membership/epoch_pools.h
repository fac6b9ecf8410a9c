// One worker's view of a pool whose members are changing: one Pool for each epoch.
#pragma once

#include <deque>

#include "routing/membership/membership_record.h"
#include "routing/pool.h"

namespace mcsidecar {

// One epoch of a MembershipRecord, with its placement.
struct EpochPlacement {
  PoolOptions options;
  std::shared_ptr<const Placement> placement;
  RecordTime start_time;
};

struct MigrationSchedule {
  size_t find_epoch(WallTime time) const;

  std::vector<EpochPlacement> epochs;
  WallTime end_time;
  Duration pause{};
};

// The key of the pool's MembershipRecord, on every node.
Key make_record_key(const PoolOptions& pool);
// The key of an item that is stored on each node before an epoch begins. Among the keys that a node
// gains in that epoch, an item with a lower CAS value is from an earlier membership.
Key make_epoch_watermark_key(const PoolOptions& pool, RecordTime start_time);

class EpochPools {
 public:
  // A node that has owned a key, and the first epoch in which it did.
  struct KeyOwner {
    Node* node = nullptr;
    size_t epoch = 0;
  };
  struct KeyLocation {
    KeyOwner owner;
    // The previous owners, latest first.
    boost::container::static_vector<KeyOwner, MembershipRecord::kMaxEpochs> sources;
    Node* next_owner = nullptr;  // Set if the owner is being removed from the pool.
    Duration write_pause{};      // The key moves after this time, and must not change until then.
    bool is_window_ending = false;
  };

  // `pools` has one element for each epoch of `schedule`.
  EpochPools(std::shared_ptr<const MigrationSchedule> schedule, std::deque<Pool> pools);

  // With `may_fail_over`, the next owner is used before the switch if a removed owner is down.
  KeyLocation locate_key(const HashedKey& key, WallTime now, bool may_fail_over) const;
  // The nodes that are not in the last epoch.
  const std::vector<Node*>& removed_nodes() const { return removed_nodes_; }

  const MigrationSchedule& schedule() const { return *schedule_; }
  const std::deque<Pool>& pools() const { return pools_; }
  Pool& get_pool_at(WallTime time) { return pools_[schedule_->find_epoch(time)]; }
  const Key& watermark_key(size_t epoch) const { return watermark_keys_[epoch]; }

 private:
  std::shared_ptr<const MigrationSchedule> schedule_;
  std::deque<Pool> pools_;
  std::vector<Key> watermark_keys_;
  std::vector<Node*> removed_nodes_;
};

}  // namespace mcsidecar
