#include "proxy/cluster/membership_coordinator.h"
#include "routing/awaitables.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

// After the first reply to a poll, the other nodes have this timeout, so that an unresponsive node
// cannot delay the start of a sidecar.
constexpr Duration kPollGracePeriod = 50ms;
constexpr Duration kRecordRetryDelay = 10ms;
constexpr Duration kPlacementPollInterval = 2ms;
constexpr size_t kMaxConcurrentDeletes = 512;
constexpr SendOptions kMetadataWriteOptions{.allow_recovering_node = true,
                                            .skip_invalidation_on_failure = true};

int32_t make_metadata_ttl(Duration duration, const WorkerContext& worker) {
  constexpr int64_t kClockResolutionMargin = 2;
  return make_ttl(std::max<int64_t>(duration / 1s, 0) + kClockResolutionMargin, worker.unix_time());
}

bool has_conflict(const Call& write) {
  return write.reply().is_precondition_failure();
}

}  // namespace

struct MembershipCoordinator::RecordRead : InternalCall {
  RecordRead(Node& target, const Key& key)
      : InternalCall(make_get_request(kValue | kCas), key, {.allow_recovering_node = true}),
        node(target) {}

  Node& node;
  bool has_new_reply = false;  // It has a reply that reconcile_record() has not seen.
};

// One read of the record from every node.
struct MembershipCoordinator::RecordPoll final : CompletionHandler {
  explicit RecordPoll(WorkerContext& worker) : event(worker) {}

  void on_complete(Call& call) override {
    static_cast<RecordRead&>(call).has_new_reply = !call.reply().is_error();
    const bool is_first_reply = !call.reply().is_error() && reply_count++ == 0;
    if (--pending_count == 0 || is_first_reply) event.notify();
  }

  AsyncEvent event;
  std::deque<RecordRead> reads;
  size_t pending_count = 0;
  size_t reply_count = 0;
};

Task<> MembershipCoordinator::poll_record() {
  const auto self = shared_from_this();
  ++running_poll_count_;
  RecordPoll poll(worker_);
  for (Node* node : callbacks_.route_table().get_nodes(pool_.name)) {
    RecordRead& read = poll.reads.emplace_back(*node, make_record_key(pool_));
    ++poll.pending_count;
    read.push_handler(poll);
    node->submit(read);
  }
  co_await poll.event.wait();
  if (poll.pending_count > 0) co_await poll.event.wait_for(kPollGracePeriod);
  const size_t initial_reply_count = poll.reply_count;
  co_await reconcile_record(poll);
  while (poll.pending_count > 0) co_await poll.event.wait();
  if (poll.reply_count > initial_reply_count) co_await reconcile_record(poll);
  --running_poll_count_;
}

MembershipRecord MembershipCoordinator::decode_record(const RecordRead& read) const {
  MembershipRecord record =
      MembershipRecord::decode(read.reply().value.view(), pool_).value_or(MembershipRecord{});
  record.prune(worker_.wall_time);
  return record;
}

// Adds the placements for the records in `poll` to placements_. Returns false if some are still
// being built; `builds` keeps those between calls.
bool MembershipCoordinator::try_load_placements(const RecordPoll& poll, PlacementBuilds& builds) {
  bool has_all_placements = true;
  for (const RecordRead& read : poll.reads) {
    if (!read.has_new_reply) continue;
    const MembershipRecord record = decode_record(read);
    if (!record.is_changing() && !options_.keep_record) continue;
    for (const MembershipEpoch& epoch : record.epochs) {
      if (find_placement(epoch.members) != nullptr) continue;
      PoolOptions options = make_pool_options(epoch.members);
      auto build = std::ranges::find(builds, options, &PlacementBuilds::value_type::first);
      if (build == builds.end()) {
        build = builds.emplace(builds.end(), options, placement_cache_.request_placement(options));
      }
      if (build->second.wait_for(0s) == std::future_status::ready) {
        placements_.push_back({std::move(options), build->second.get()});
      } else {
        has_all_placements = false;
      }
    }
  }
  return has_all_placements;
}

// Merges the records that were read, appends the configured members if they are missing, and
// rewrites the record on the nodes where it differs.
Task<> MembershipCoordinator::reconcile_record(RecordPoll& poll) {
  PlacementBuilds builds;
  while (!record_.epochs.empty() && !try_load_placements(poll, builds)) {
    co_await poll.event.wait_for(kPlacementPollInterval);
  }
  if (record_.epochs.empty()) co_return;

  const WallTime now = worker_.wall_time;
  std::vector<std::pair<RecordRead*, MembershipRecord>> stored_records;
  MembershipRecord merged;
  for (RecordRead& read : poll.reads) {
    if (!std::exchange(read.has_new_reply, false)) continue;
    MembershipRecord stored = decode_record(read);
    if (stored.is_changing() || options_.keep_record) merged.merge(stored);
    stored_records.emplace_back(&read, std::move(stored));
  }
  // Any stored record takes precedence over the members that this sidecar started with.
  if (record_.is_changing() || merged.epochs.empty()) merged.merge(record_);
  merged.prune(now);
  const bool has_appended =
      should_append_own_members(merged) && merged.append(own_members_, options_, now);
  if (has_appended) should_append_own_members(merged);  // It records the new epoch as published.

  apply_record(merged);
  if (!std::exchange(is_record_loaded_, true)) callbacks_.on_record_loaded(pool_.name);
  if (next_poll_time_ > worker_.now) schedule_next_poll();
  arm_timer();
  if (!merged.is_changing() && !options_.keep_record) co_return;

  std::vector<RecordTime> future_epoch_starts;
  for (const MembershipEpoch& epoch : merged.epochs) {
    const bool is_new = has_appended && &epoch == &merged.epochs.back();
    if (is_new || now + options_.pause < epoch.start_time)
      future_epoch_starts.push_back(epoch.start_time);
  }
  write_epoch_watermarks(std::move(future_epoch_starts), StoreMode::Add).spawn();

  Request store{.op = Op::Store, .value = SharedBuffer(worker_.memory, merged.encode())};
  store.ttl =
      options_.keep_record ? 0 : make_metadata_ttl(merged.epochs.back().end_time - now, worker_);
  std::deque<InternalCall> writes;
  WaitGroup group;
  for (const auto& [read, stored] : stored_records) {
    if (stored == merged) continue;
    const Reply& reply = read->reply();
    store.mode = reply.is_miss() ? StoreMode::Add : StoreMode::Set;
    store.cas = reply.cas != 0 ? std::optional(reply.cas) : std::nullopt;
    group.submit(read->node, writes.emplace_back(store, read->key(), kMetadataWriteOptions));
  }
  co_await group.wait();

  // Poll again if another sidecar wrote first, or if the new epoch has nodes that were not polled.

  if (!record_.epochs.empty() && (has_appended || std::ranges::any_of(writes, has_conflict))) {
    next_poll_time_ = std::min(next_poll_time_, worker_.now + kRecordRetryDelay);
    arm_timer();
  }
}

Task<> MembershipCoordinator::write_epoch_watermarks(std::vector<RecordTime> epoch_starts,
                                                     StoreMode mode) {
  // Each later change extends the window of the earlier ones.
  const Duration max_lifetime = (options_.lead + options_.window) * MembershipRecord::kMaxEpochs;
  const Request store{
      .op = Op::Store, .mode = mode, .ttl = make_metadata_ttl(max_lifetime, worker_)};
  std::deque<InternalCall> writes;
  WaitGroup group;
  for (Node* node : callbacks_.route_table().get_nodes(pool_.name)) {
    for (const RecordTime start_time : epoch_starts) {
      group.submit(*node, writes.emplace_back(store, make_epoch_watermark_key(pool_, start_time),
                                              kMetadataWriteOptions));
    }
  }
  co_await group.wait();
}

// Other sidecars may already route the keys of `removed_node` to their next owners. So its pending
// invalidations are sent to those nodes too.
Task<> MembershipCoordinator::forward_invalidations(const EpochPools& epochs,
                                                    const Node& removed_node) {
  const auto keys = removed_node.get_pending_invalidations();
  if (!keys) {
    write_epoch_watermarks({epochs.schedule().epochs.back().start_time}, StoreMode::Set).spawn();
    co_return;
  }
  const WorkerContext& worker = worker_;  // `this` may be destroyed after the first suspension.
  for (auto key = keys->begin(); key != keys->end();) {
    std::deque<InternalCall> deletes;
    WaitGroup group;
    for (; key != keys->end() && deletes.size() < kMaxConcurrentDeletes; ++key) {
      Call& erase = deletes.emplace_back(make_delete_request(), *key);
      const EpochPools::KeyLocation location =
          epochs.locate_key(erase.key(), worker.wall_time, true);
      Node* target =
          location.owner.node == &removed_node ? location.next_owner : location.owner.node;
      if (target != nullptr) group.submit(*target, erase);
    }
    co_await group.wait();
  }
}

}  // namespace mcsidecar
