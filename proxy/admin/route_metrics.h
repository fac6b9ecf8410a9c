// The public name and help text of each route counter. /metrics and the status page are both
// generated from this table, and docs/monitoring.md lists every row.
#pragma once

#include <string_view>

#include "proxy/config/config.h"
#include "proxy/stats/route_counters.h"

namespace mcsidecar {

struct RouteMetric {
  enum class Kind : uint8_t {
    Outcome,      // Each request increments exactly one counter of this kind.
    AvoidedLoad,  // A hit that would have been a miss, and a database load, without a pattern.
    Other,
  };

  uint64_t RouteCounters::* counter;
  std::string_view name;  // Between "mcsidecar_" and "_total".
  std::string_view help;
  Kind kind = Kind::Other;
};

inline constexpr auto kOutcome = RouteMetric::Kind::Outcome;
inline constexpr auto kAvoidedLoad = RouteMetric::Kind::AvoidedLoad;

inline constexpr RouteMetric kRouteMetrics[] = {
    {&RouteCounters::hits, "hits", "Reads that got a value.", kOutcome},
    {&RouteCounters::misses, "misses", "Reads that found no value.", kOutcome},
    {&RouteCounters::writes, "writes", "Other commands that got a reply.", kOutcome},
    {&RouteCounters::errors, "errors", "Commands that failed, even if reported as a miss.",
     kOutcome},
    {&RouteCounters::wait_hits, "held_hits", "Reads that waited for another client's fill and hit.",
     kAvoidedLoad},
    {&RouteCounters::wait_misses, "held_misses", "Reads that waited for a fill and missed."},
    {&RouteCounters::stale_hits, "stale_hits", "Expired values served during a refill.",
     kAvoidedLoad},
    {&RouteCounters::early_refreshes, "early_refreshes", "Refills started before expiry."},
    {&RouteCounters::fills_rejected, "fills_rejected", "Fills rejected as stale."},
    {&RouteCounters::replica_reads, "copy_reads", "Reads served by a replica."},
    {&RouteCounters::replica_fallbacks, "copy_fallbacks",
     "Reads served by a replica after the primary failed.", kAvoidedLoad},
    {&RouteCounters::replica_repairs, "copy_repairs",
     "Missing or stale replicas that were rewritten."},
    {&RouteCounters::gutter_hits, "gutter_hits", "Hits in the gutter pool during an outage.",
     kAvoidedLoad},
    {&RouteCounters::near_hits, "near_hits", "Reads served from the near cache."},
    {&RouteCounters::items_migrated, "carried_over", "Items migrated to their new node."},
    {&RouteCounters::ttls_jittered, "ttls_jittered", "Writes whose TTL was jittered."},
    {&RouteCounters::namespaces_invalidated, "namespaces_dropped", "Namespace invalidations."},
    {&RouteCounters::values_compressed, "values_compressed", "Values stored compressed."},
    {&RouteCounters::values_split, "values_split", "Values stored in chunks."},
    {&RouteCounters::values_incomplete, "values_incomplete", "Misses caused by a missing chunk."},
    {&RouteCounters::values_rejected, "values_rejected",
     "Misses caused by a value that failed to decode."},
};

inline uint64_t sum_counters(const RouteCounters& counters, RouteMetric::Kind kind) {
  uint64_t sum = 0;
  for (const RouteMetric& metric : kRouteMetrics) {
    if (metric.kind == kind) sum += counters.*metric.counter;
  }
  return sum;
}

// Never empty, because Prometheus treats an empty label as absent.
inline std::string format_route_label(const RouteConfig& route) {
  return route.prefix + "*";
}

}  // namespace mcsidecar
