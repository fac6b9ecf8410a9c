#include "proxy/upstream/node_recovery.h"

#include <deque>

#include "proxy/base/log.h"
#include "proxy/protocol/derived_keys.h"

namespace mcsidecar {

namespace {

// A node that was frozen first executes what it had received on the previous connection.
constexpr Duration kReconnectDelay = 100ms;
// Long enough for any other sidecar to finish a probe, connect, wait kReconnectDelay and replay.
constexpr Duration kQuarantine = 1200ms;
constexpr Duration kQuarantineProbeInterval = 40ms;
constexpr size_t kReplayBatchSize = 512;

// The CAS value of this item is the node's watermark. The key is a stored format.
Key make_watermark_key() {
  return make_derived_key("suspect", KeyKind::Watermark);
}

}  // namespace

Task<> NodeRecovery::check_new_connection(NodeConnection& connection, bool has_restarted) {
  if (!node_.info.has_cas && node_.invalidations.has_overflowed()) {
    if (!has_restarted) {
      if (!std::exchange(has_logged_restart_request_, true)) {
        log(LogLevel::Error,
            "node {} missed more writes than journal_size holds, and runs with -C, so its old "
            "items cannot be told from new ones; it stays down until it is restarted",
            node_.address.text());
      }
      co_return connection.close(CloseCause::Local, "it may hold old values");
    }
    has_logged_restart_request_ = false;
    node_.invalidations.take_overflow();
  }
  co_await read_watermark(connection);
}

Task<> NodeRecovery::recover(Instant& quarantine_start, Duration round_trip_time) {
  const WorkerContext& worker = node_.worker;
  NodeHealth& health = node_.health;
  PendingInvalidations& invalidations = node_.invalidations;
  if (health.state() == NodeHealth::State::Down) {
    co_await node_.supervisor_event.wait_until(quarantine_start + kReconnectDelay);
  }
  while (node_.connection != nullptr && invalidations.has_pending()) {
    // From here new writes are queued instead of failing, so that the replay can finish.
    if (invalidations.size() <= kReplayBatchSize) health.mark_recovering();
    co_await replay_batch();
  }
  if (node_.connection == nullptr) co_return;
  health.mark_recovering();
  node_.schedule_flush();

  const Instant deadline = worker.now + node_.timeout;
  while (node_.shared->pending_invalidator_count > 0 ||
         (!health.is_up() && worker.now < quarantine_start + kQuarantine)) {
    if (node_.connection == nullptr || invalidations.has_pending() ||
        node_.has_outdated_connection()) {
      co_return;
    }
    if (health.is_up() && worker.now >= deadline) {
      node_.mark_down({CloseCause::Local, "it has missed writes from another connection"});
      // This connection may be dead too, and a recovering node is sent writes.
      co_return node_.connection->close(CloseCause::Local, "it is down");
    }
    co_await node_.supervisor_event.wait_for(health.is_up() ? 1ms : kQuarantineProbeInterval);
    if (node_.connection == nullptr || health.is_up()) continue;
    // No sidecar can replay while the node is unresponsive, so that time extends the quarantine.
    const Instant expected_reply_time = worker.now + round_trip_time;
    co_await read_watermark(*node_.connection);
    quarantine_start += std::max(worker.now - expected_reply_time, Duration());
  }
  if (node_.connection == nullptr || health.is_up()) co_return;
  co_await read_watermark(*node_.connection);
  if (node_.connection != nullptr) health.mark_up();
}

Task<> NodeRecovery::replay_batch() {
  if (node_.invalidations.take_overflow()) co_await write_watermark();
  if (node_.connection == nullptr) co_return;

  std::deque<InternalCall> deletes;
  WaitGroup group;
  for (const std::string& key : node_.invalidations.take_keys(kReplayBatchSize)) {
    group.submit(*node_.connection, deletes.emplace_back(make_delete_request(), key));
  }
  co_await group.wait();

  // A delete without a reply is pending again already, like any other failed delete.
  for (const Call& erase : deletes) {
    if (erase.reply().status != Status::Error) continue;
    node_.invalidations.add_key(erase.key().bytes);
    if (node_.connection != nullptr) {
      node_.connection->close(CloseCause::ProtocolError, "it refused a delete");
    }
  }
  node_.invalidations.clear_if_empty();
}

Task<> NodeRecovery::write_watermark() {
  InternalCall set({.op = Op::Store, .requested_fields = kCas}, make_watermark_key(),
                   {.skip_invalidation_on_failure = true});
  co_await submit_async(*node_.connection, set);
  if (!set.reply().ok() || set.reply().cas == 0) {
    node_.invalidations.mark_overflowed();
    if (node_.connection != nullptr) {
      node_.connection->close(CloseCause::ProtocolError, "it refused a set");
    }
    co_return;
  }
  node_.shared->raise_watermark(node_.info.incarnation_id, set.reply().cas);
  log(LogLevel::Warning,
      "node {} missed more writes than journal_size holds; its older items now read as misses",
      node_.address.text());
}

Task<> NodeRecovery::read_watermark(NodeConnection& connection) {
  InternalCall get(make_get_request(kCas), make_watermark_key(), {.skip_retry = true});
  co_await submit_async(connection, get);
  const Reply& reply = get.reply();
  if (reply.status == Status::Error) {
    connection.close(CloseCause::ProtocolError,
                     "it answered a meta command with " + escape_bytes(reply.value.view()));
  } else if (!reply.is_error()) {
    node_.shared->raise_watermark(node_.info.incarnation_id, reply.cas);
  }
}

}  // namespace mcsidecar
