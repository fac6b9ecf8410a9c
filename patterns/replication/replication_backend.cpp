#include "patterns/replication/replication_backend.h"

#include "proxy/base/format.h"
#include "proxy/protocol/derived_keys.h"
#include "routing/awaitables.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

constexpr uint8_t kAllButPrimary = 0xfe;
constexpr FieldMask kDigestFields = kValue | kFlags | kCas;

uint8_t get_replica_bit(size_t replica) {
  return static_cast<uint8_t>(1U << replica);
}

// The unconditional form of a request that the leader has already applied.
Request make_replica_request(const Request& request) {
  return {.op = request.op, .flags = request.flags, .ttl = request.ttl, .value = request.value};
}

// Node clocks have a resolution of one second, and are not synchronized.
bool expires_later(int64_t replica_seconds, int64_t leader_seconds) {
  constexpr int64_t kToleranceSeconds = 2;
  return leader_seconds != kNoExpiry &&
         (replica_seconds == kNoExpiry || replica_seconds > leader_seconds + kToleranceSeconds);
}

}  // namespace

ReplicationBackend::ReplicationBackend(const RouteContext& context, Backend& child,
                                       const Pool& pool, Options options)
    : BackendDecorator(context.scope, child),
      route_id_(context.id),
      counters_(context.counters),
      pool_(pool),
      options_(std::move(options)),
      digests_(worker().shared_tables.get_or_create<DigestCache>()),
      // The state is new if the route changed, when writes may have bypassed this layer.
      state_(context.state.get_or_create<RouteState>(worker().now)) {
  if (options_.has_new_nodes) state_.valid_since = worker().now;
}

void ReplicationBackend::submit(Call& call) {
  const Op op = call.request().op;
  if (op == Op::Inspect || call.options.primary_only) return child().submit(call);
  (op == Op::Get ? read(call) : write(call)).spawn();
}

void ReplicationBackend::describe(const HashedKey& key, RouteTrace& trace) const {
  trace.patterns.push_back(format_string("copies ({})", options_.replica_count));
  child().describe(key, trace);
  const ReplicaSet replicas = get_replicas(key);
  for (size_t replica = 1; replica < replicas.size(); ++replica) {
    trace.replicas.push_back({pool_.describe_node(replicas[replica]),
                              escape_bytes(make_replica_key(key.bytes, replica))});
  }
}

CallSink& ReplicationBackend::get_metadata_node(const HashedKey& key) const {
  Node& primary = pool_.get_primary(key);
  if (primary.is_up()) return primary;
  for (const NodeIndex index : get_replicas(key)) {
    if (pool_.node(index).is_up()) return pool_.node(index);
  }
  return primary;
}

std::optional<WallTime> ReplicationBackend::get_outage_start(const HashedKey& key) const {
  std::optional<WallTime> start = pool_.get_outage_start(key);
  if (!start) return std::nullopt;
  for (const NodeIndex index : get_replicas(key)) {
    if (pool_.node(index).is_up()) return std::nullopt;
    start = std::max(*start, pool_.node(index).down_since());
  }
  return start;
}

DigestCache::Entry* ReplicationBackend::find_digest(const HashedKey& key) {
  return digests_.find(route_id_.make_key(key.hash),
                       std::max(worker().now, state_.valid_since + DigestCache::kDigestTtl));
}

Task<> ReplicationBackend::read(Call& call) {
  const HashedKey& key = call.key();
  const bool needs_value = call.fetches(kValue);
  const bool needs_recache_state = call.fetches(kRecacheState);
  const ReplicaSet replicas = get_replicas(key);

  size_t replica = 0;
  DigestCache::Entry* entry = find_digest(key);
  if (entry != nullptr && needs_value && (!needs_recache_state || entry->has_no_recache_state)) {
    constexpr int kRoundRobinPeriod = 240;  // A multiple of every replica count but 7.
    replica = select_replica(replicas, entry->round_robin_index);
    entry->round_robin_index = (entry->round_robin_index + 1) % kRoundRobinPeriod;
  }
  if (replica != 0) {
    const DigestCache::Entry expected = *entry;
    InternalCall get(make_get_request(kValue | kFlags | (call.fetch_fields() & (kSize | kTtl))),
                     make_replica_key(key.bytes, replica));
    co_await submit_async(pool_.node(replicas[replica]), get);
    Reply& reply = get.mutable_reply();
    if (reply.ok() && DigestCache::compute_digest(reply) == expected.digest) {
      ++counters_.replica_reads;
      reply.present_fields |= kCas;
      reply.cas = expected.cas;
      co_return worker().complete(call, std::move(reply));
    }
    if (reply.is_error()) replica = 0;
  }

  const StateKey state_key = route_id_.make_key(key.hash);
  const DigestCache::ReadSnapshot snapshot = digests_.take_snapshot(worker().now);
  if (needs_value) call.options.extra_fields |= kDigestFields;
  co_await submit_async(child(), call);
  if (call.reply().is_node_failure()) {
    co_await read_after_primary_failure(call, replicas);
  } else if (call.reply().is_miss() && digests_.record_miss(state_key)) {
    delete_replicas(Key(key.bytes), replicas, kAllButPrimary).spawn();
  } else if (call.reply().ok() && needs_value) {
    digests_.record_hit(state_key, snapshot, call.reply(), needs_recache_state);
    if (replica != 0) repair_replica(Key(key.bytes), replicas, replica).spawn();
  }
  worker().complete(call);
}

size_t ReplicationBackend::select_replica(const ReplicaSet& replicas,
                                          uint8_t round_robin_index) const {
  for (const bool requires_own_zone : {!options_.zone.empty(), false}) {
    boost::container::static_vector<uint8_t, kMaxReplicaCount> candidates;
    for (size_t replica = 0; replica < replicas.size(); ++replica) {
      const NodeIndex index = replicas[replica];
      if (requires_own_zone && pool_.options().nodes[index].zone != options_.zone) continue;
      if (pool_.node(index).is_up()) candidates.push_back(static_cast<uint8_t>(replica));
    }
    if (!candidates.empty()) return candidates[round_robin_index % candidates.size()];
  }
  return 0;
}

Task<> ReplicationBackend::read_after_primary_failure(Call& call, const ReplicaSet& replicas) {
  // Until the primary is marked down, a replica's miss could be false: counters have no replicas.
  const bool may_miss = call.reply().status == Status::NodeDown;
  for (size_t replica = 1; replica < replicas.size(); ++replica) {
    InternalCall get(make_get_request(call.fetch_fields() & ~kRecacheState),
                     make_replica_key(call.key().bytes, replica));
    co_await submit_async(pool_.node(replicas[replica]), get);
    Reply& reply = get.mutable_reply();
    if (reply.is_miss() && may_miss) call.mutable_reply().status = Status::Miss;
    if (reply.ok() || reply.status == Status::OutOfMemory) {
      ++counters_.replica_fallbacks;
      reply.cas = kUnmatchableCas;
      co_return call.set_reply(std::move(reply));
    }
  }
}

Task<> ReplicationBackend::repair_replica(Key key, ReplicaSet replicas, size_t replica) {
  InternalCall get(make_get_request(kDigestFields | kTtl), key, kInspectPrimary);
  DigestCache::Entry* entry = find_digest(get.key());
  if (entry == nullptr || (entry->repaired_replicas & get_replica_bit(replica)) != 0 ||
      worker().memory.is_above_high_watermark()) {
    co_return;
  }
  entry->repaired_replicas |= get_replica_bit(replica);

  co_await submit_async(child(), get);
  const Reply& item = get.reply();
  if (!item.ok() || item.stale || !pool_.node(replicas[replica]).is_up()) co_return;
  ++counters_.replica_repairs;
  const Request store{.op = Op::Store,
                      .flags = item.flags,
                      .ttl = make_ttl(item.ttl, worker().unix_time()),
                      .value = item.value};
  co_await update_and_verify(store, get.key(), item.cas, replicas, 0, get_replica_bit(replica));
}

Task<> ReplicationBackend::write(Call& call) {
  const Request& request = call.request();
  const ReplicaSet replicas = get_replicas(call.key());
  const StateKey state_key = route_id_.make_key(call.key().hash);
  // Requesting the CAS makes the store a meta command, which is equivalent only for a plain set.
  if (request.op == Op::Store && request.overwrites()) call.options.extra_fields |= kCas;
  digests_.record_write(state_key, worker().now);
  co_await submit_async(child(), call);
  digests_.record_write(state_key, worker().now);

  const Reply& reply = call.reply();
  if (reply.is_node_failure() && request.overwrites() && reply.invalidation_queued) {
    co_await write_after_primary_failure(call, replicas);
  } else if (reply.is_node_failure() && request.is_read()) {
    co_await read_after_primary_failure(call, replicas);
    if (reply.ok() && request.ttl) {
      co_await send_to_replicas(request, call.key().bytes, replicas, kAllButPrimary);
    }
  } else if (reply.status != Status::NodeDown || request.overwrites()) {
    co_await propagate_write(call, replicas, 0);
  }
  worker().complete(call);
}

Task<> ReplicationBackend::write_after_primary_failure(Call& call, const ReplicaSet& replicas) {
  Request request = make_replica_request(call.request());
  request.requested_fields = call.fetch_fields();
  request.value_rejection = call.request().value_rejection;
  for (size_t leader = 1; leader < replicas.size(); ++leader) {
    InternalCall leader_write(request, make_replica_key(call.key().bytes, leader));
    co_await submit_async(pool_.node(replicas[leader]), leader_write);
    if (leader_write.reply().is_node_failure()) continue;
    call.set_reply(leader_write.reply());
    co_await propagate_write(call, replicas, leader);
    call.mutable_reply().cas = kUnmatchableCas;
    break;
  }
}

// Updates the replicas after `leader` for a write that the leader answered or may have applied.
Task<> ReplicationBackend::propagate_write(const Call& write, const ReplicaSet& replicas,
                                           size_t leader) {
  const Request& request = write.request();
  const Reply& reply = write.reply();
  const auto followers = static_cast<ReplicaMask>(kAllButPrimary << leader);
  const bool is_touch = request.op == Op::Touch && !request.drop_value && !reply.won;
  if (reply.ok() && (request.stores_whole_value() || (is_touch && request.ttl))) {
    co_return co_await update_and_verify(request, write.key(), reply.cas, replicas, leader,
                                         followers);
  }
  // After a miss the key may have been evicted from the leader, so its replicas are deleted too.
  const bool is_unchanged =
      (reply.is_precondition_failure() && !reply.is_miss()) || (is_touch && reply.ok());
  if (!is_unchanged) co_await delete_replicas(Key(write.key().bytes), replicas, followers);
}

// `request` is a store or a touch that the leader applied. `leader_cas` is 0 if it is not known.
Task<> ReplicationBackend::update_and_verify(const Request& request, const HashedKey& key,
                                             uint64_t leader_cas, const ReplicaSet& replicas,
                                             size_t leader, ReplicaMask targets) {
  const int64_t lifetime = get_remaining_seconds(request.ttl.value_or(0), worker().unix_time());
  co_await send_to_replicas(request, key.bytes, replicas, targets);

  const bool is_store = request.op == Op::Store;
  const DigestCache::ReadSnapshot snapshot = digests_.take_snapshot(worker().now);
  InternalCall verify(make_get_request((is_store && leader_cas == 0 ? kDigestFields : kCas) | kTtl),
                      make_replica_key(key.bytes, leader), kInspectPrimary);
  verify.options.allow_recovering_node = true;
  if (leader == 0) {
    co_await submit_async(child(), verify);
  } else {
    co_await submit_async(pool_.node(replicas[leader]), verify);
  }

  Reply& item = verify.mutable_reply();
  const bool is_current =
      leader_cas != 0
          ? item.cas == leader_cas
          : !is_store || (item.flags == request.flags && item.value.view() == request.value.view());
  if (!item.ok() || !is_current || expires_later(lifetime, item.ttl)) {
    co_await delete_replicas(Key(key.bytes), replicas, targets);
  } else if (is_store && leader == 0) {
    item.flags = request.flags;
    item.value = request.value;
    digests_.record_hit(route_id_.make_key(key.hash), snapshot, item, true);
  }
}

Task<> ReplicationBackend::delete_replicas(Key key, ReplicaSet replicas, ReplicaMask targets) {
  const Request request = make_delete_request();
  co_await send_to_replicas(request, key, replicas, targets);
}

Task<> ReplicationBackend::send_to_replicas(const Request& request, std::string_view key,
                                            const ReplicaSet& replicas, ReplicaMask targets) {
  boost::container::static_vector<InternalCall, kMaxReplicaCount - 1> calls;
  WaitGroup group;
  for (size_t replica = 1; replica < replicas.size(); ++replica) {
    if ((targets & get_replica_bit(replica)) == 0) continue;
    Node& node = pool_.node(replicas[replica]);
    // A node that is down queues invalidations only for sets and deletes, and a lost touch would
    // leave the old TTL.
    const bool deletes = request.op == Op::Touch && !node.is_up();
    group.submit(node,
                 calls.emplace_back(deletes ? make_delete_request() : make_replica_request(request),
                                    make_replica_key(key, replica)));
  }
  co_await group.wait();
}

}  // namespace mcsidecar
