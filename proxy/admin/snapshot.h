// A copy of the workers' counters, which any thread may read.
#pragma once

#include <map>
#include <optional>

#include "proxy/engine/engine.h"
#include "proxy/stats/hot_key_tracker.h"

namespace mcsidecar {

// From a node's `stats` reply, so it includes the traffic of other sidecars.
struct NodeStats {
  uint64_t bytes = 0;
  uint64_t limit_bytes = 0;
  uint64_t items = 0;
  uint64_t connections = 0;
  uint64_t max_connections = 0;
  uint64_t evictions = 0;
};

struct NodeSnapshot {
  bool is_up = true;  // True only if the node is up for every worker.
  NodeCounters counters;
  uint64_t pending_invalidation_count = 0;
  std::optional<NodeStats> stats;
};

struct PoolSnapshot {
  LatencyHistogram latency;
  std::vector<NodeSnapshot> nodes;
  WallTime migration_switch_time;  // Both are zero unless a migration is in progress.
  WallTime migration_end_time;
};

// Pools, nodes and routes are in the order of the configuration.
struct Snapshot {
  std::shared_ptr<const CompiledConfig> compiled_config;
  std::vector<PoolSnapshot> pools;
  std::vector<RouteCounters> routes;
  std::map<std::string, double> hot_keys;  // Requests per second, by key.
  uint64_t buffer_bytes = 0;

  // `other` must be another worker's snapshot of the same configuration.
  void add(const Snapshot& other);
};

using NodeStatsHandler = std::function<void(const std::string& address, std::optional<NodeStats>)>;

// These two run on the engine's thread.
Snapshot take_snapshot(Engine& engine);
// Sends `stats` to each node that is up and returns their number. Calls `handler` later for each.
size_t request_node_stats(Engine& engine, const NodeStatsHandler& handler);

}  // namespace mcsidecar
