// Makes a reconnected node safe to read. It replays this worker's pending invalidations, and then
// waits for a quarantine period in which other workers and sidecars replay theirs. If the pending
// invalidations overflowed, it raises the node's watermark instead; see WatermarkFilter.
#pragma once

#include "proxy/upstream/node_context.h"

namespace mcsidecar {

class NodeRecovery {
 public:
  explicit NodeRecovery(NodeContext& node) : node_(node) {}

  // Reads the watermark after a handshake. Closes `connection` if the node cannot be made safe.
  Task<> check_new_connection(NodeConnection& connection, bool has_restarted);
  // Returns early if the connection is lost. `quarantine_start` is moved later by any time in which
  // the node does not answer; `round_trip_time` is the normal duration of a probe.
  Task<> recover(Instant& quarantine_start, Duration round_trip_time);

  AsyncScope& scope() const { return node_.scope; }

 private:
  Task<> replay_batch();
  Task<> write_watermark();
  Task<> read_watermark(NodeConnection& connection);

  NodeContext& node_;
  bool has_logged_restart_request_ = false;
};

}  // namespace mcsidecar
