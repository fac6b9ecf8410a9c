// Agrees with every other worker and sidecar on which members own a pool's keys, and from when.
//
// The agreement is a MembershipRecord that is stored on each of the pool's nodes. It is read before
// the first request and when the configured members change. A sidecar that does not find its
// members in it appends them, to begin after `lead`. The record is then polled three times in each
// `lead` until the change is complete. Every sidecar routes by the record, even if its own
// configuration is older or newer.
#pragma once

#include <map>

#include "proxy/worker/placement_cache.h"
#include "proxy/worker/route_table.h"

namespace mcsidecar {

class MembershipCoordinator : public std::enable_shared_from_this<MembershipCoordinator> {
 public:
  class Callbacks {
   public:
    virtual RouteTable& route_table() = 0;
    // The schedule or its current epoch has changed.
    virtual void rebuild_routes() = 0;
    virtual void on_record_loaded(const std::string& pool) = 0;

   protected:
    ~Callbacks() = default;
  };

  MembershipCoordinator(WorkerContext& worker, PlacementCache& placement_cache,
                        Callbacks& callbacks, bool is_logged)
      : worker_(worker),
        placement_cache_(placement_cache),
        callbacks_(callbacks),
        is_logged_(is_logged) {}

  // The caller must rebuild its routes afterwards.
  void configure(const PoolOptions& pool, std::shared_ptr<const Placement> placement);
  // It makes no more callbacks.
  void retire();

  // Null while the configured members own the keys and no change is in progress.
  const std::shared_ptr<const MigrationSchedule>& schedule() const { return schedule_; }
  // The start time of the current epoch. Zero with `handover: off`.
  WallTime get_epoch_start() const;
  // False until the first poll of the record has finished. Requests must wait for that.
  bool is_record_loaded() const { return is_record_loaded_; }
  AsyncScope& scope() const { return callbacks_.route_table().scope(); }

 private:
  struct RecordRead;
  struct RecordPoll;
  using PlacementBuilds = std::vector<std::pair<PoolOptions, PlacementCache::Result>>;

  // The schedule and its placements (membership_coordinator.cpp).
  void reset_record();
  void on_timer();
  void arm_timer();
  void apply_record(MembershipRecord record);
  void rebuild_routes();
  void build_schedule();
  PoolOptions make_pool_options(const NodeSet& members) const;
  const EpochPlacement* find_placement(const NodeSet& members) const;
  EpochPlacement make_epoch_placement(const MembershipEpoch& epoch) const;
  bool should_append_own_members(const MembershipRecord& record);
  void schedule_next_poll();

  // The record on the nodes (membership_sync.cpp).
  Task<> poll_record();
  bool try_load_placements(const RecordPoll& poll, PlacementBuilds& builds);
  Task<> reconcile_record(RecordPoll& poll);
  MembershipRecord decode_record(const RecordRead& read) const;
  Task<> write_epoch_watermarks(std::vector<RecordTime> epoch_starts, StoreMode mode);
  Task<> forward_invalidations(const EpochPools& epochs, const Node& removed_node);

  WorkerContext& worker_;
  PlacementCache& placement_cache_;
  Callbacks& callbacks_;
  bool is_logged_;
  PoolOptions pool_;
  HandoverOptions options_;
  NodeSet own_members_;      // As configured.
  MembershipRecord record_;  // Empty with `handover: off`, or while the pool has no members.
  std::shared_ptr<const MigrationSchedule> schedule_;
  size_t current_epoch_ = 0;
  std::vector<EpochPlacement> placements_;    // For `own_members_` and every epoch of `record_`.
  std::map<std::string, Address> addresses_;  // By label, from this and recent configurations.

  bool is_record_loaded_ = true;
  bool has_unpublished_change_ = false;  // `own_members_` has not been found in the record yet.
  RecordTime own_epoch_start_;           // Of the latest epoch that had the configured members.
  RecordTime last_raised_epoch_start_;
  Instant start_time_;
  Instant next_poll_time_ = kNever;
  size_t running_poll_count_ = 0;
  Timer timer_{[this] { on_timer(); }};
};

using MembershipCoordinators = std::map<std::string, std::shared_ptr<MembershipCoordinator>>;

}  // namespace mcsidecar
