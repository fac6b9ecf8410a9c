#include "patterns/migration/migration_backend.h"

#include "proxy/protocol/derived_keys.h"
#include "routing/awaitables.h"
#include "routing/lease.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

constexpr Duration kLockPollInterval = 1ms;
constexpr Duration kMaxLockDuration = 10s;

// Returns Ok unless `reply` is an error. Status::Error becomes NodeFailed, as its text is not kept.
Status get_failure_status(const Reply& reply) {
  if (!reply.is_error()) return Status::Ok;
  const bool is_kept = reply.status == Status::NodeDown || reply.status == Status::OutOfMemory;
  return is_kept ? reply.status : Status::NodeFailed;
}

bool may_change_item(const Request& request) {
  if (request.op == Op::Touch) return request.ttl || request.create_ttl;
  return request.op != Op::Get && request.op != Op::Inspect;
}

}  // namespace

MigrationBackend::MigrationBackend(const RouteContext& context, Backend& child, const Pool& pool,
                                   const EpochPools& epochs, size_t replica_count)
    : BackendDecorator(context.scope, child),
      counters_(context.counters),
      pool_(pool),
      epochs_(epochs),
      replica_count_(replica_count) {}

void MigrationBackend::describe(const HashedKey& key, RouteTrace& trace) const {
  trace.patterns.emplace_back("handover");
  child().describe(key, trace);
}

void MigrationBackend::submit(Call& call) {
  const KeyLocation location = locate_key(call.key());
  const bool is_unaffected =
      location.owner.epoch == 0 && location.sources.empty() && location.write_pause == 0s;
  const bool has_one_item = replica_count_ == 1 && location.next_owner == nullptr;
  if (is_unaffected && (call.request().op == Op::Get || has_one_item)) {
    return location.owner.node->submit(call);
  }
  execute(call).spawn();
}

MigrationBackend::KeyLocation MigrationBackend::locate_key(const HashedKey& key) const {
  // With replicas or a gutter pool, those handle an owner that is down.
  const bool may_fail_over = replica_count_ == 1 && pool_.options().gutter.empty();
  return epochs_.locate_key(key, worker().wall_time, may_fail_over);
}

bool MigrationBackend::has_moved(const HashedKey& key, const KeyLocation& location) const {
  const KeyLocation current = locate_key(key);
  return current.owner.node != location.owner.node || current.write_pause > 0s;
}

Task<> MigrationBackend::execute(Call& call) {
  AsyncEvent timer(worker());
  Instant deadline = worker().now + pool_.options().timeout;
  for (;;) {
    const KeyLocation location = locate_key(call.key());
    const bool is_paused = location.write_pause > 0s;
    const bool is_last_attempt = worker().now >= deadline && !is_paused;
    const Instant switch_time = worker().now + location.write_pause;
    bool is_complete = false;
    if (call.request().op == Op::Get) {
      is_complete = co_await try_read(call, location);
    } else if (!is_paused) {
      is_complete = co_await try_write(call, location, is_last_attempt);
    }
    if (is_complete) co_return worker().complete(call);
    if (is_last_attempt && !has_moved(call.key(), location)) {
      co_return worker().complete(call, Status::NodeFailed);
    }
    call.reset();
    deadline += location.write_pause;
    co_await timer.wait_until(is_paused ? switch_time : worker().now + kLockPollInterval);
  }
}

Task<bool> MigrationBackend::try_read(Call& call, const KeyLocation& location) {
  if (is_migration_deferred(location)) {
    if (co_await try_execute_at_sources(call, location)) co_return true;
  }
  co_await read_with_watermark(location.owner, call);
  if (!call.reply().is_miss()) co_return true;
  // Near a switch, a sidecar whose clock is ahead may have migrated the item already.
  if (has_moved(call.key(), location)) co_return false;

  if (!location.sources.empty() && !is_migration_deferred(location)) {
    const Status status = co_await migrate_from_sources(call, location);
    if (status == kLocked) co_return false;
    call.reset();
    call.mutable_reply().status = status;
    // Even if no source had the item: another worker may have migrated it since the first read.
    if (status == Status::Ok) co_await read_with_watermark(location.owner, call);
  }
  co_return !call.reply().is_miss() || !has_moved(call.key(), location);
}

Task<bool> MigrationBackend::try_write(Call& call, const KeyLocation& location,
                                       bool is_last_attempt) {
  const Request& request = call.request();
  const HashedKey& key = call.key();
  Status status = Status::Ok;
  if (location.owner.epoch != 0 || !location.sources.empty()) {
    // Deletes an item from an earlier membership. With kValue it is a classic get, which does not
    // take the recache token.
    InternalCall get(make_get_request(kValue), key);
    co_await read_with_watermark(location.owner, get);
    status = get_failure_status(get.reply());
  }
  const bool is_set = request.op == Op::Store && request.overwrites();
  if (status == Status::Ok && !is_migration_deferred(location)) {
    status = co_await migrate_from_sources(call, location);
  } else if (status == Status::Ok && !is_set) {
    if (co_await try_execute_at_sources(call, location)) {
      if (call.reply().ok() || !request.overwrites()) co_return true;
      status = Status::NodeFailed;
    }
  }
  if (status == kLocked && !is_last_attempt) co_return false;
  // A set or delete does not need the old item, so deleting it at the sources is enough.
  if (status != Status::Ok && request.overwrites()) {
    for (const KeyOwner& source : location.sources) co_await delete_key(key, *source.node);
    status = Status::Ok;
  }
  if (status != Status::Ok) {
    call.set_reply({.status = status == kLocked ? Status::NodeFailed : status});
    co_return true;
  }
  if (has_moved(key, location)) co_return false;

  Reply reply = co_await write_with_tagged_cas(location.owner, request, call);
  call.set_reply(std::move(reply));
  if (is_set && is_migration_deferred(location)) {
    for (const KeyOwner& source : location.sources) co_await delete_key(key, *source.node);
  }
  if (!may_change_item(request)) co_return true;
  // A sidecar that cannot reach the owner uses the next owner. Near the switch, all sidecars do.
  if (location.next_owner != nullptr && !has_moved(key, location)) {
    co_await delete_key(key, *location.next_owner);
  }
  if (replica_count_ > 1) co_await delete_other_epochs_replicas(key);
  co_return true;
}

Task<bool> MigrationBackend::try_execute_at_sources(Call& call, const KeyLocation& location) {
  const Request& request = call.request();
  for (const KeyOwner& source : location.sources) {
    InternalCall get(make_get_request(request.op == Op::Get ? call.fetch_fields() : 0), call.key());
    co_await read_with_watermark(source, get);
    if (get.reply().status == Status::NodeDown) {
      if (may_change_item(request)) co_await delete_key(call.key(), *source.node);
      continue;
    }
    if (get.reply().is_miss()) continue;
    Reply reply = get.reply();
    if (request.op == Op::Get || reply.is_error()) {
      // The read is the result.
    } else if (request.op == Op::Store && request.mode == StoreMode::Add && !request.cas) {
      reply = {.status = Status::NotStored};
    } else {
      Request update = request;
      update.create_ttl.reset();  // No item may be created at a source.
      reply = co_await write_with_tagged_cas(source, std::move(update), call);
      if (reply.is_miss() || reply.status == Status::NotStored) continue;
    }
    call.set_reply(std::move(reply));
    co_return true;
  }
  co_return false;
}

// An item below the epoch's watermark is deleted, and reads as a miss. The watermark is read each
// time, because a node's CAS counter is reset when it restarts.
Task<> MigrationBackend::read_with_watermark(const KeyOwner& owner, Call& read) {
  InternalCall watermark(make_get_request(kValue | kCas), epochs_.watermark_key(owner.epoch),
                         {.allow_recovering_node = read.options.allow_recovering_node});
  WaitGroup group;
  if (owner.epoch != 0) {
    read.options.extra_fields |= kCas;
    group.submit(*owner.node, watermark);
  }
  group.submit(*owner.node, read);
  co_await group.wait();
  if (!read.reply().ok()) co_return;

  if (watermark.reply().ok() && read.reply().cas < watermark.reply().cas) {
    InternalCall erase(make_delete_request(read.reply().cas), read.key(), watermark.options);
    co_await submit_async(*owner.node, erase);
    read.set_reply(
        {.status = erase.reply().is_error() ? get_failure_status(erase.reply()) : Status::Miss});
  } else if (watermark.reply().is_error()) {
    read.set_reply({.status = get_failure_status(watermark.reply())});
  } else {
    read.mutable_reply().cas = toggle_cas_tag(read.reply().cas, owner);
  }
}

Task<Reply> MigrationBackend::write_with_tagged_cas(const KeyOwner& owner, Request request,
                                                    const Call& parent) {
  for (std::optional<uint64_t>* cas : {&request.cas, &request.new_cas}) {
    if (*cas) *cas = toggle_cas_tag(**cas, owner);
  }
  InternalCall write(std::move(request), parent.key(), parent);
  co_await submit_async(*owner.node, write);
  Reply& reply = write.mutable_reply();
  reply.cas = toggle_cas_tag(reply.cas, owner);
  co_return std::move(reply);
}

// Two nodes can issue the same CAS value, so one from a key's old owner must not be valid at its
// new owner. The tag is below 2^53, for clients that store CAS values as doubles.
uint64_t MigrationBackend::toggle_cas_tag(uint64_t cas, const KeyOwner& owner) const {
  if (cas == 0 || owner.epoch == 0) return cas;
  const uint64_t tag = (1 + hash_bytes(epochs_.watermark_key(owner.epoch)) % 255) << 44;
  return cas == tag ? cas : cas ^ tag;
}

// After Ok, only the owner can have the item.
Task<Status> MigrationBackend::migrate_from_sources(const Call& call, const KeyLocation& location) {
  for (const KeyOwner& source : location.sources) {
    InternalCall get(make_get_request(0), call.key());
    co_await read_with_watermark(source, get);
    Status status = Status::Ok;
    if (get.reply().ok()) {
      status = co_await migrate_item(call.key(), *source.node, location);
    } else if (get.reply().status != Status::NodeDown) {
      status = get_failure_status(get.reply());
    } else if (may_change_item(call.request())) {
      co_await delete_key(call.key(), *source.node);  // It is queued until the node recovers.
    }
    if (status != Status::Ok) co_return status;
  }
  co_return Status::Ok;
}

Task<Status> MigrationBackend::migrate_item(const HashedKey& key, Node& source,
                                            const KeyLocation& location) {
  Node& owner = *location.owner.node;
  Lease lock(make_derived_key(key.bytes, KeyKind::Handover, 'l'),
             std::min(3 * pool_.options().timeout, kMaxLockDuration));
  co_await submit_async(owner, lock.prepare_acquire());
  if (lock.is_held_elsewhere()) co_return kLocked;
  if (lock.reply().is_error()) co_return get_failure_status(lock.reply());

  // At the end of the window, a sidecar whose clock is ahead writes without checking the source.
  InternalCall get(make_get_request(location.is_window_ending ? 0 : kValue | kFlags | kTtl), key);
  co_await submit_async(source, get);
  Reply& item = get.mutable_reply();
  Status status = get_failure_status(item);
  bool is_copied = false;
  if (item.ok() && !location.is_window_ending && !item.stale) {
    InternalCall add({.op = Op::Store,
                      .mode = StoreMode::Add,
                      .flags = item.flags,
                      .ttl = make_ttl(item.ttl, worker().unix_time()),
                      .value = std::move(item.value)},
                     key);
    co_await submit_async(owner, add);
    is_copied = add.reply().ok();
    // If the new owner cannot store the item, it is lost as if it were evicted.
    if (add.reply().is_node_failure()) status = add.reply().status;
  }
  if (status == Status::Ok && !item.is_miss()) {
    // If the delete on `source` misses, a write or a flush removed the item during the migration,
    // so the copy is stale.
    const Status delete_status = co_await delete_key(key, source);
    if (is_copied && delete_status == Status::Miss) {
      co_await delete_key(key, owner);
    } else if (is_copied) {
      ++counters_.items_migrated;
    }
  }
  co_await submit_async(owner, lock.prepare_release());
  co_return status;
}

Task<Status> MigrationBackend::delete_key(const HashedKey& key, Node& node) {
  InternalCall erase(make_delete_request(), key);
  co_await submit_async(node, erase);
  co_return erase.reply().status;
}

// The replication layer updates only the replicas of the current epoch.
Task<> MigrationBackend::delete_other_epochs_replicas(const HashedKey& key) {
  const ReplicaSet current = pool_.get_replicas(key, replica_count_);
  for (const Pool& other_pool : epochs_.pools()) {
    const ReplicaSet replicas = other_pool.get_replicas(key, replica_count_);
    for (size_t replica = 1; replica < replicas.size(); ++replica) {
      Node& node = other_pool.node(replicas[replica]);
      if (replica < current.size() && &node == &pool_.node(current[replica])) continue;
      const Key replica_key = make_replica_key(key.bytes, replica);
      co_await delete_key(HashedKey(replica_key), node);
    }
  }
}

}  // namespace mcsidecar
