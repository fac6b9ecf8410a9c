// One worker's health state for one node, and the log lines for its transitions.
//
//   Up ---> Down ------------------> Recovering -------------------------> Up
//           rejects every call;      accepts set and delete, while other
//           reconnects and replays   sidecars replay their invalidations
#pragma once

#include "proxy/stats/node_counters.h"
#include "proxy/upstream/node_connection.h"

namespace mcsidecar {

class NodeHealth {
 public:
  enum class State : uint8_t { Up, Down, Recovering, Retired };

  NodeHealth(WorkerContext& worker, const Address& address, SharedNodeState& shared,
             NodeCounters& counters)
      : worker_(worker), address_(address), shared_(shared), counters_(counters) {}

  void mark_down(const CloseReason& reason);
  // Has no effect unless the state is Down.
  void mark_recovering();
  void mark_up();
  // The final state, for a node that the routes no longer have.
  void retire();

  // Returns true if this is the third disconnect with less than `interval` between each.
  bool record_disconnect(Duration interval);

  bool admits(const Call& call) const {
    return is_up() || (state_ == State::Recovering &&
                       (call.options.allow_recovering_node || call.request().overwrites()));
  }
  State state() const { return state_; }
  bool is_up() const { return state_ == State::Up; }
  WallTime down_since() const { return down_since_; }

 private:
  WorkerContext& worker_;
  const Address& address_;
  SharedNodeState& shared_;
  NodeCounters& counters_;
  State state_ = State::Up;
  WallTime down_since_;
  Instant last_disconnect_time_;
  int consecutive_disconnect_count_ = 0;
};

}  // namespace mcsidecar
