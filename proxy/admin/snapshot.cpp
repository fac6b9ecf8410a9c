#include "proxy/admin/snapshot.h"

#include <set>

#include "proxy/admin/route_metrics.h"
#include "proxy/protocol/stats_lines.h"

namespace mcsidecar {

namespace {

// More than are shown, because a key's total rank may be higher than its rank on any one worker.
constexpr size_t kHotKeysPerWorker = 32;

void add_node_snapshot(NodeSnapshot& sum, const NodeSnapshot& part) {
  sum.is_up &= part.is_up;
  sum.pending_invalidation_count += part.pending_invalidation_count;
  sum.counters.requests += part.counters.requests;
  sum.counters.coalesced += part.counters.coalesced;
  sum.counters.failures += part.counters.failures;
  sum.counters.auth_failures += part.counters.auth_failures;
  sum.counters.tls_failures += part.counters.tls_failures;
  // Each worker sees the same outage.
  sum.counters.outage_count = std::max(sum.counters.outage_count, part.counters.outage_count);
}

std::optional<NodeStats> parse_node_stats(const Reply& reply) {
  if (!reply.ok()) return std::nullopt;
  return NodeStats{.bytes = parse_stat_number(reply, "bytes"),
                   .limit_bytes = parse_stat_number(reply, "limit_maxbytes"),
                   .items = parse_stat_number(reply, "curr_items"),
                   .connections = parse_stat_number(reply, "curr_connections"),
                   .max_connections = parse_stat_number(reply, "max_connections"),
                   .evictions = parse_stat_number(reply, "evictions")};
}

// The route table owns `node`, and the task keeps the table in use.
Task<> fetch_node_stats(RouteTable&, Node& node, std::string address, NodeStatsHandler handler) {
  InternalCall call({.op = Op::Stats}, "");
  co_await submit_async(node, call);
  handler(address, parse_node_stats(call.reply()));
}

}  // namespace

void Snapshot::add(const Snapshot& other) {
  assert(compiled_config == other.compiled_config);
  for (size_t pool = 0; pool < pools.size(); ++pool) {
    pools[pool].latency.add(other.pools[pool].latency);
    for (size_t node = 0; node < pools[pool].nodes.size(); ++node) {
      add_node_snapshot(pools[pool].nodes[node], other.pools[pool].nodes[node]);
    }
  }
  for (size_t route = 0; route < routes.size(); ++route) {
    routes[route].nanoseconds += other.routes[route].nanoseconds;
    for (const RouteMetric& metric : kRouteMetrics) {
      routes[route].*metric.counter += other.routes[route].*metric.counter;
    }
  }
  for (const auto& [key, rate] : other.hot_keys) hot_keys[key] += rate;
  buffer_bytes += other.buffer_bytes;
}

Snapshot take_snapshot(Engine& engine) {
  RouteTable& table = engine.route_table();
  Snapshot snapshot{.compiled_config = table.compiled_config(),
                    .buffer_bytes = engine.memory().used()};
  for (const PoolOptions& pool : table.config().pools) {
    PoolSnapshot& pool_snapshot = snapshot.pools.emplace_back();
    pool_snapshot.latency = table.get_latency(pool.name);
    const EpochPools* epochs = table.find_epoch_pools(pool.name);
    if (epochs != nullptr && epochs->pools().size() > 1) {
      pool_snapshot.migration_switch_time = epochs->schedule().epochs.back().start_time;
      pool_snapshot.migration_end_time = epochs->schedule().end_time;
    }
    for (const NodeOptions& node : pool.nodes) {
      const Upstream& upstream = engine.get_upstream(pool, node);
      pool_snapshot.nodes.push_back(
          {upstream.is_up(), upstream.counters(), upstream.invalidations().size()});
    }
  }
  for (const RouteEntry& route : table.routes()) snapshot.routes.push_back(*route.counters);
  const Instant now = table.scope().worker.now;
  for (const HotKey& hot_key : engine.hot_keys().get_hottest_keys(kHotKeysPerWorker, now)) {
    snapshot.hot_keys[hot_key.key] = hot_key.rate;
  }
  return snapshot;
}

size_t request_node_stats(Engine& engine, const NodeStatsHandler& handler) {
  std::set<std::string> addresses;
  for (const Pool& pool : engine.route_table().pools()) {
    for (size_t index = 0; index < pool.size(); ++index) {
      const std::string address = pool.options().nodes[index].address.text();
      if (!pool.node(index).is_up() || !addresses.insert(address).second) continue;
      fetch_node_stats(engine.route_table(), pool.node(index), address, handler).spawn();
    }
  }
  return addresses.size();
}

}  // namespace mcsidecar
