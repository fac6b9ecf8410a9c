// Keeps one node connected. A lost connection is replaced immediately, and only its Gets are sent
// again. The node is marked down if the new connection fails too, or after three disconnects in
// quick succession; it is then probed until NodeRecovery marks it up.
//
// When the connection stalls, a standby is opened, to distinguish a dead connection from a dead
// node.
#pragma once

#include "proxy/upstream/node_recovery.h"

namespace mcsidecar {

class NodeSupervisor final : private NodeConnection::Callbacks {
 public:
  explicit NodeSupervisor(NodeContext& node);

  // Fails every call and stops.
  void retire();
  bool was_connected_since(WallTime time) const {
    return node_.connection != nullptr || last_connected_time_ >= time;
  }
  AsyncScope& scope() const { return node_.scope; }

 private:
  enum class StandbyState : uint8_t { None, Requested, Connected };

  Task<> supervise();
  Task<> connect();
  Task<> open_connection(NodeConnection& connection);
  Task<> close_outdated_connection();

  void on_ready_for_batch() override { node_.schedule_flush(); }
  void on_stalled(NodeConnection& connection) override;
  void on_closed(NodeConnection& connection, IntrusiveList<Call>& unanswered) override;

  bool is_retired() const { return node_.health.state() == NodeHealth::State::Retired; }

  NodeContext& node_;
  NodeRecovery recovery_;
  std::array<NodeConnection, 2> connections_;
  StandbyState standby_state_ = StandbyState::None;
  Instant connect_time_;
  WallTime last_connected_time_;
  std::optional<Duration> handshake_duration_;
};

}  // namespace mcsidecar
