// One worker's counters for one node. Only that worker's thread may access them.
#pragma once

#include <cstdint>

namespace mcsidecar {

struct NodeCounters {
  uint64_t requests = 0;
  uint64_t coalesced = 0;
  uint64_t failures = 0;
  uint64_t outage_count = 0;
  uint64_t auth_failures = 0;  // Connections that the node refused for a wrong or missing password.
  uint64_t tls_failures = 0;
};

}  // namespace mcsidecar
