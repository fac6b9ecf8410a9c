#include "proxy/cluster/membership_coordinator.h"

#include "proxy/base/log.h"

namespace mcsidecar {

namespace {

// The wall clock can be set at any time, and timers do not follow it.
constexpr Duration kMaxTimerInterval = 1s;
// More than one, so that a slow node does not delay the next poll.
constexpr size_t kMaxRunningPolls = 4;

bool have_same_placement_mode(PlacementOptions left, const PlacementOptions& right) {
  left.listing = right.listing;
  return left == right;
}

}  // namespace

WallTime MembershipCoordinator::get_epoch_start() const {
  if (schedule_) return schedule_->epochs[schedule_->find_epoch(worker_.wall_time)].start_time;
  return record_.epochs.empty() ? RecordTime() : record_.epochs.front().start_time;
}

void MembershipCoordinator::configure(const PoolOptions& pool,
                                      std::shared_ptr<const Placement> placement) {
  const bool keeps_record = !record_.epochs.empty() && !pool.nodes.empty() && pool.handover &&
                            have_same_placement_mode(pool_.placement, pool.placement);
  const bool has_new_options = pool_.handover != pool.handover;
  pool_ = pool;
  options_ = pool.handover.value_or(HandoverOptions{});
  const bool is_new = std::exchange(own_members_, NodeSet::from_pool(pool)) != own_members_;
  if (!keeps_record) reset_record();
  if (record_.epochs.empty()) return;

  for (const NodeOptions& node : pool.nodes) addresses_[node.label()] = node.address;
  std::erase_if(placements_, [&](const EpochPlacement& epoch) {
    return NodeSet::from_pool(epoch.options) == own_members_;
  });
  placements_.push_back({pool, std::move(placement)});
  has_unpublished_change_ |= is_new;
  if (is_new || has_new_options) next_poll_time_ = worker_.now;
  build_schedule();
  arm_timer();
}

void MembershipCoordinator::reset_record() {
  retire();
  if (!pool_.handover || pool_.nodes.empty()) return;
  const auto now = std::chrono::floor<std::chrono::milliseconds>(worker_.wall_time);
  record_.epochs = {{now, now, now, own_members_}};
  is_record_loaded_ = false;
  has_unpublished_change_ = true;
  own_epoch_start_ = {};
  start_time_ = next_poll_time_ = worker_.now;
}

void MembershipCoordinator::retire() {
  record_ = {};
  schedule_ = nullptr;
  placements_.clear();
  is_record_loaded_ = true;
  timer_.cancel();
}

void MembershipCoordinator::on_timer() {
  MembershipRecord pruned = record_;
  pruned.prune(worker_.wall_time);
  apply_record(std::move(pruned));

  // The next owner may have accepted writes while the current owner was marked down. If the
  // current owner has been reachable since, the watermark is raised `2 * pause` before the switch,
  // so that those writes read as misses.
  if (schedule_ && current_epoch_ + 1 < schedule_->epochs.size()) {
    const RecordTime next = schedule_->epochs[current_epoch_ + 1].start_time;
    const Duration remaining = next - worker_.wall_time;
    const auto was_connected = [&](const Node* removed_node) {
      return removed_node->was_connected_since(record_.epochs[current_epoch_ + 1].announce_time);
    };
    if (remaining <= 2 * options_.pause && std::exchange(last_raised_epoch_start_, next) != next &&
        remaining > options_.pause &&
        std::ranges::any_of(callbacks_.route_table().find_epoch_pools(pool_.name)->removed_nodes(),
                            was_connected)) {
      write_epoch_watermarks({next}, StoreMode::Set).spawn();
    }
  }
  if (worker_.now >= next_poll_time_) {
    schedule_next_poll();
    if (running_poll_count_ < kMaxRunningPolls) poll_record().spawn();
  }
  arm_timer();
}

void MembershipCoordinator::schedule_next_poll() {
  // A pod may start with new members before any running sidecar has published them.
  const bool is_starting = worker_.now < start_time_ + options_.lead;
  const bool needs_polling = schedule_ || options_.keep_record || is_starting || !is_record_loaded_;
  next_poll_time_ =
      needs_polling ? worker_.now + std::clamp<Duration>(options_.lead / 3, 50ms, 30s) : kNever;
}

void MembershipCoordinator::arm_timer() {
  Instant due = next_poll_time_;
  if (schedule_) {
    const bool is_last = current_epoch_ + 1 == schedule_->epochs.size();
    WallTime next =
        is_last ? schedule_->end_time : schedule_->epochs[current_epoch_ + 1].start_time;
    if (!is_last && last_raised_epoch_start_ != next) next -= 2 * options_.pause;
    const Duration remaining = record_.is_changing() ? next - worker_.wall_time : kMaxTimerInterval;
    due = std::min(due, worker_.now + std::clamp<Duration>(remaining, 0s, kMaxTimerInterval));
  }
  if (due != kNever) worker_.timers.arm(timer_, due);
}

void MembershipCoordinator::apply_record(MembershipRecord record) {
  const bool is_epoch_current =
      !schedule_ || schedule_->find_epoch(worker_.wall_time) == current_epoch_;
  if (record == record_ && is_epoch_current) return;
  const MembershipRecord old = std::exchange(record_, std::move(record));
  const MembershipEpoch& last = record_.epochs.back();
  const Duration remaining = last.start_time - worker_.wall_time;
  if (!is_logged_) {
    // Another worker logs it.
  } else if (!record_.is_changing()) {
    if (old.is_changing()) log(LogLevel::Info, "pool {}: the handover is over", pool_.name);
  } else if (remaining <= 0s) {
    log(LogLevel::Info, "pool {}: switched to {} nodes; moved keys are carried over for {:.1f} s",
        pool_.name, last.members.nodes.size(), to_seconds(last.end_time - worker_.wall_time));
  } else if (last.members != old.epochs.back().members) {
    log(LogLevel::Info, "pool {}: switching to {} nodes in {:.1f} s", pool_.name,
        last.members.nodes.size(), to_seconds(remaining));
  }
  const bool had_no_schedule = !schedule_;
  build_schedule();
  if (!had_no_schedule || schedule_) rebuild_routes();
}

void MembershipCoordinator::rebuild_routes() {
  const EpochPools* old_pools = callbacks_.route_table().find_epoch_pools(pool_.name);
  callbacks_.rebuild_routes();
  const EpochPools* new_pools = callbacks_.route_table().find_epoch_pools(pool_.name);
  if (new_pools == nullptr) return;
  for (const Node* removed_node : new_pools->removed_nodes()) {
    const bool is_new =
        old_pools == nullptr || std::ranges::count(old_pools->removed_nodes(), removed_node) == 0;
    if (is_new) forward_invalidations(*new_pools, *removed_node).spawn();
  }
}

void MembershipCoordinator::build_schedule() {
  const EpochPlacement own = make_epoch_placement({.members = own_members_});
  if (!record_.is_changing() && record_.epochs.front().members == own_members_) {
    schedule_ = nullptr;
    placements_ = {own};
    addresses_.clear();
    for (const NodeOptions& node : pool_.nodes) addresses_[node.label()] = node.address;
    return;
  }
  auto schedule = std::make_shared<MigrationSchedule>();
  for (const MembershipEpoch& epoch : record_.epochs)
    schedule->epochs.push_back(make_epoch_placement(epoch));
  schedule->end_time = record_.epochs.back().end_time;
  schedule->pause = options_.pause;
  placements_ = schedule->epochs;
  placements_.push_back(own);
  current_epoch_ = schedule->find_epoch(worker_.wall_time);
  schedule_ = std::move(schedule);
}

PoolOptions MembershipCoordinator::make_pool_options(const NodeSet& members) const {
  PoolOptions options = pool_;
  options.nodes = members.nodes;
  options.placement.listing = members.listing;
  return options;
}

// Both sides are normalized, because a record from another placement mode has another node order.
const EpochPlacement* MembershipCoordinator::find_placement(const NodeSet& members) const {
  const auto found = std::ranges::find(
      placements_, NodeSet::from_pool(make_pool_options(members)),
      [](const EpochPlacement& candidate) { return NodeSet::from_pool(candidate.options); });
  return found == placements_.end() ? nullptr : &*found;
}

// placements_ must have the members of `epoch`.
EpochPlacement MembershipCoordinator::make_epoch_placement(const MembershipEpoch& epoch) const {
  const EpochPlacement& cached = *find_placement(epoch.members);
  EpochPlacement result{
      .options = pool_, .placement = cached.placement, .start_time = epoch.start_time};
  result.options.nodes = cached.options.nodes;
  result.options.placement.listing = epoch.members.listing;
  for (NodeOptions& node : result.options.nodes) {
    const auto address = addresses_.find(node.label());
    if (address != addresses_.end()) node.address = address->second;
  }
  return result;
}

bool MembershipCoordinator::should_append_own_members(const MembershipRecord& record) {
  const MembershipEpoch& last = record.epochs.back();
  for (const MembershipEpoch& epoch : record.epochs) {
    if (epoch.members != own_members_ ||
        (&epoch != &last && !(has_unpublished_change_ && epoch.start_time > own_epoch_start_))) {
      continue;
    }
    own_epoch_start_ = epoch.start_time;
    has_unpublished_change_ = false;
  }
  if (last.members == own_members_) return false;
  // A new pod cannot distinguish a member that is restarting from one that was removed.
  if (pool_.discover && worker_.now < start_time_ + pool_.discover->forget_after &&
      !own_members_.includes(last.members)) {
    return false;
  }
  // Without a local change, this sidecar's configuration is assumed to be the older one until
  // half of the window has passed.
  return has_unpublished_change_ ||
         worker_.wall_time >= last.start_time + (last.end_time - last.start_time) / 2;
}

}  // namespace mcsidecar
