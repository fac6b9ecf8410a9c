// The counters of one route on one worker. Only that worker's thread may access them.
// proxy/admin/route_metrics.h has the public name and description of each.
#pragma once

#include <cstdint>

namespace mcsidecar {

struct RouteCounters {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t writes = 0;
  uint64_t errors = 0;
  uint64_t nanoseconds = 0;  // The total latency of the four counters above.

  uint64_t replica_reads = 0;      // Served by a replica while the primary was up.
  uint64_t replica_fallbacks = 0;  // Served by a replica because the primary failed.
  uint64_t replica_repairs = 0;
  uint64_t gutter_hits = 0;
  uint64_t items_migrated = 0;  // Items migrated after a membership change.
  uint64_t near_hits = 0;
  uint64_t wait_hits = 0;  // Single-flight waits that ended in a hit.
  uint64_t wait_misses = 0;
  uint64_t stale_hits = 0;
  uint64_t early_refreshes = 0;
  uint64_t fills_rejected = 0;
  uint64_t ttls_jittered = 0;
  uint64_t namespaces_invalidated = 0;
  uint64_t values_compressed = 0;
  uint64_t values_split = 0;
  uint64_t values_incomplete = 0;  // Read as misses because a chunk was missing.
  uint64_t values_rejected = 0;    // Read as misses because they failed decoding or verification.
};

}  // namespace mcsidecar
