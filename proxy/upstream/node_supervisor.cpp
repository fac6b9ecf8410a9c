#include "proxy/upstream/node_supervisor.h"

namespace mcsidecar {

namespace {

constexpr Duration kProbeInterval = 200ms;
// Whatever the pool's timeout, a stuck probe must end within other sidecars' quarantine.
constexpr Duration kProbeTimeout = 500ms;

}  // namespace

NodeSupervisor::NodeSupervisor(NodeContext& node)
    : node_(node),
      recovery_(node),
      connections_{{{node.engine, node.scope, *this}, {node.engine, node.scope, *this}}} {
  supervise().spawn();
}

Task<> NodeSupervisor::supervise() {
  co_await node_.supervisor_event.wait_for(0s);
  while (!is_retired()) {
    if (node_.connection == nullptr || standby_state_ == StandbyState::Requested) {
      co_await connect();
    } else if (node_.has_outdated_connection()) {
      co_await close_outdated_connection();
    } else if (!node_.health.is_up() || node_.shared->pending_invalidator_count > 0) {
      co_await recovery_.recover(connect_time_, handshake_duration_.value_or(0s));
    } else {
      node_.schedule_flush();
      co_await node_.supervisor_event.wait();
    }
  }
}

void NodeSupervisor::retire() {
  node_.health.retire();
  for (NodeConnection& connection : connections_) {
    connection.close(CloseCause::Local, "it was removed");
  }
  node_.fail_queued(Status::NodeDown);
  node_.supervisor_event.notify();
}

Task<> NodeSupervisor::connect() {
  NodeConnection& candidate = connections_[node_.connection == connections_.data() ? 1 : 0];
  candidate.set_timeout(node_.timeout);
  if (node_.health.state() == NodeHealth::State::Down) {
    const Duration jitter = node_.worker.next_random() % 50 * Duration(1ms);
    co_await node_.supervisor_event.wait_for(kProbeInterval + jitter);
    if (is_retired()) co_return;
    if (handshake_duration_) {
      candidate.set_timeout(std::min(node_.timeout, kProbeTimeout + *handshake_duration_ * 2));
    }
  }
  co_await open_connection(candidate);

  // The node answers, so a connection that is still stalled is probably dead. Gets can move now,
  // but a write that may have been sent gets its whole timeout.
  if (candidate.is_open()) standby_state_ = StandbyState::Connected;
  while (candidate.is_open() && node_.connection != nullptr && node_.connection->is_stalled()) {
    if (node_.connection->has_only_gets_in_flight()) {
      node_.connection->close(CloseCause::Timeout, "it did not answer in time");
    } else {
      co_await node_.supervisor_event.wait_for(5ms);
    }
  }
  standby_state_ = StandbyState::None;
  if (node_.connection != nullptr) {
    candidate.close(CloseCause::Local, "the standby connection was not needed");
  } else if (!candidate.is_open()) {
    node_.mark_down(candidate.close_reason());
  } else {
    candidate.set_timeout(node_.timeout);
    node_.connection = &candidate;
    connect_time_ = node_.worker.now;
  }
}

// On any failure `connection` is closed afterwards.
Task<> NodeSupervisor::open_connection(NodeConnection& connection) {
  const Instant start_time = node_.worker.now;
  connection.open(node_.address, node_.security);
  const std::optional<NodeInfo> info = co_await run_handshake(connection);
  if (!info) co_return;
  const bool has_restarted =
      std::exchange(node_.info, *info).incarnation_id != info->incarnation_id;
  co_await recovery_.check_new_connection(connection, has_restarted);
  if (connection.is_open()) handshake_duration_ = node_.worker.now - start_time;
}

// The old connection finishes its calls first, while new calls queue for the next one.
Task<> NodeSupervisor::close_outdated_connection() {
  while (node_.connection != nullptr && !node_.connection->is_idle()) {
    co_await node_.supervisor_event.wait_for(1ms);
  }
  if (node_.connection == nullptr) co_return;
  std::exchange(node_.connection, nullptr)->close(CloseCause::Local, "its settings have changed");
}

void NodeSupervisor::on_stalled(NodeConnection& connection) {
  if (&connection != node_.connection || !node_.health.is_up()) return;
  if (standby_state_ == StandbyState::None) standby_state_ = StandbyState::Requested;
  node_.supervisor_event.notify();
}

void NodeSupervisor::on_closed(NodeConnection& connection, IntrusiveList<Call>& unanswered) {
  const CloseReason& reason = connection.close_reason();
  if (reason.cause == CloseCause::AuthenticationError) ++node_.counters.auth_failures;
  const bool was_active = &connection == node_.connection;
  // After a timeout, a retry would double the client's wait unless a standby is ready.
  const bool may_retry = was_active && (reason.cause != CloseCause::Timeout ||
                                        standby_state_ == StandbyState::Connected);
  while (Call* call = unanswered.take_front()) {
    const bool is_retryable = call->request().op == Op::Get && !call->options.skip_retry;
    if (may_retry && is_retryable && !std::exchange(call->was_resent, true)) {
      node_.submit(*call);
    } else {
      node_.fail(*call, {.status = Status::NodeFailed});
    }
  }
  if (!was_active) return;
  if (!may_retry) node_.fail_queued(Status::NodeFailed);

  const bool is_flapping = node_.health.record_disconnect(1s + node_.timeout);
  last_connected_time_ = node_.worker.wall_time;
  node_.connection = nullptr;
  if (!node_.health.is_up() || is_flapping) node_.mark_down(reason);
  node_.supervisor_event.notify();
}

}  // namespace mcsidecar
