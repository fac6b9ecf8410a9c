// The first commands on a new connection: authentication, and reading the node's settings.
#pragma once

#include <optional>

#include "proxy/upstream/node_connection.h"

namespace mcsidecar {

// What a node reports about itself.
struct NodeInfo {
  size_t item_limit = SIZE_MAX;
  bool has_cas = true;          // False with -C.
  bool has_evictions = true;    // False with -M.
  uint64_t incarnation_id = 0;  // Changes when the node's process restarts.
};

// `connection` has just been opened. On failure it is closed, and its close_reason() says why.
Task<std::optional<NodeInfo>> run_handshake(NodeConnection& connection);

}  // namespace mcsidecar
