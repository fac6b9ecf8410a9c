// Boost.JSON is compiled header-only. This is the only file that may include it.
#include "proxy/admin/status.h"

#include <boost/json/src.hpp>

#include "proxy/admin/route_metrics.h"
#include "proxy/base/escape.h"
#include "proxy/base/format.h"

namespace mcsidecar {

namespace {

namespace json = boost::json;

constexpr size_t kMaxHotKeys = 10;

// Keys and names are arbitrary bytes, which Boost.JSON would serialize as invalid UTF-8.
// quote_text() replaces such bytes, and control characters, with the text \xNN.
json::value to_json_string(std::string_view bytes) {
  return json::parse(quote_text(bytes));
}

int64_t to_unix_milliseconds(WallTime time) {
  return time.time_since_epoch() / 1ms;
}

// The fraction of keys on each node. Sampling works for every placement mode.
std::vector<double> estimate_key_shares(const Placement& placement, size_t node_count) {
  constexpr int kSampleCount = 20000;
  std::vector<double> shares(node_count);
  for (int sample = 0; sample < kSampleCount && node_count > 0; ++sample) {
    const std::string key = format_string("key:{}", sample);
    shares[placement.get_primary(key, hash_bytes(key))] += 1.0 / kSampleCount;
  }
  return shares;
}

// The prefix of the key's route or, if that is empty, a short lower-case first segment: "user:".
std::string_view get_key_family(std::string_view key, const Config& config) {
  constexpr size_t kMaxSegmentSize = 12;
  size_t length = 0;
  for (const RouteConfig& route : config.routes) {
    if (key.starts_with(route.prefix)) length = std::max(length, route.prefix.size());
  }
  const size_t segment_size = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  if (length == 0 && segment_size <= kMaxSegmentSize && key[segment_size] == ':') {
    length = segment_size + 1;
  }
  return key.substr(0, length);
}

// 16 bits of the hash distinguish the hot keys, and are too few to recover a key from.
std::string mask_key(std::string_view key, const Config& config) {
  return format_string("{}#{:04x}", get_key_family(key, config), hash_bytes(key) >> 48);
}

json::array make_hot_keys_json(const Snapshot& snapshot) {
  const Config& config = snapshot.compiled_config->config;
  std::vector<std::pair<std::string, double>> keys(snapshot.hot_keys.begin(),
                                                   snapshot.hot_keys.end());
  std::ranges::sort(keys, std::greater(), &decltype(keys)::value_type::second);
  keys.resize(std::min(keys.size(), kMaxHotKeys));
  json::array rows;
  for (const auto& [key, rate] : keys) {
    rows.push_back(json::object{
        {"key", to_json_string(config.show_keys ? key : mask_key(key, config))}, {"rate", rate}});
  }
  return rows;
}

json::object make_node_json(const NodeOptions& options, const NodeSnapshot& node,
                            double key_share) {
  json::object row{
      {"name", to_json_string(options.label())},
      {"address", to_json_string(options.address.text())},
      {"up", node.is_up},
      {"share", key_share},
      {"journal_keys", node.pending_invalidation_count},
      {"requests", node.counters.requests},
      {"coalesced", node.counters.coalesced},
      {"login_failures", node.counters.auth_failures},
      {"tls_failures", node.counters.tls_failures},
  };
  if (const auto& stats = node.stats) {
    row["bytes"] = stats->bytes;
    row["limit_bytes"] = stats->limit_bytes;
    row["connections"] = stats->connections;
    row["max_connections"] = stats->max_connections;
    row["items"] = stats->items;
    row["evictions"] = stats->evictions;
  }
  return row;
}

json::array make_pools_json(const Snapshot& snapshot, const DiscoveryStatuses& discovery,
                            const std::vector<std::vector<double>>& key_shares) {
  json::array rows;
  for (size_t pool_index = 0; pool_index < snapshot.pools.size(); ++pool_index) {
    const PoolOptions& pool = snapshot.compiled_config->config.pools[pool_index];
    json::array nodes;
    for (size_t index = 0; index < pool.nodes.size(); ++index) {
      nodes.push_back(make_node_json(pool.nodes[index], snapshot.pools[pool_index].nodes[index],
                                     key_shares[pool_index][index]));
    }
    const bool is_failing = discovery.contains(pool.name) && !discovery.at(pool.name).is_ok;
    rows.push_back(json::object{{"name", to_json_string(pool.name)},
                                {"nodes", std::move(nodes)},
                                {"discovery_fails", is_failing}});
  }
  return rows;
}

json::array make_routes_json(const Snapshot& snapshot) {
  json::array rows;
  for (size_t index = 0; index < snapshot.routes.size(); ++index) {
    const RouteConfig& route = snapshot.compiled_config->config.routes[index];
    const RouteCounters& counters = snapshot.routes[index];
    json::object row{
        {"name", to_json_string(format_route_label(route))},
        {"pool", to_json_string(route.pool)},
        {"requests", sum_counters(counters, kOutcome)},
        {"nanoseconds", counters.nanoseconds},
        {"loads_avoided", sum_counters(counters, kAvoidedLoad)},
    };
    for (const RouteMetric& metric : kRouteMetrics) row[metric.name] = counters.*metric.counter;
    rows.push_back(std::move(row));
  }
  return rows;
}

json::array make_latency_json(const Snapshot& snapshot) {
  LatencyHistogram latency;
  for (const PoolSnapshot& pool : snapshot.pools) latency.add(pool.latency);
  json::array counts(latency.buckets.begin(), latency.buckets.end());
  return counts;
}

json::array make_patterns_json() {
  json::array rows;
  for (const RouteMetric& metric : kRouteMetrics) {
    if (metric.kind == kOutcome) continue;
    rows.push_back(json::object{{"name", metric.name}, {"help", metric.help}});
  }
  return rows;
}

json::object make_reload_json(const ReloadStatus& status) {
  json::array errors;
  for (std::string_view lines = status.error; !lines.empty();) {
    errors.push_back(to_json_string(take_line(lines)));
  }
  return {
      {"errors", std::move(errors)},
      {"time", to_unix_milliseconds(status.time)},
      {"attempts", status.successes + status.failures},
      {"needs_restart", join_strings(status.needs_restart, ", ")},
  };
}

}  // namespace

void StatusFormatter::update_key_shares(const std::shared_ptr<const CompiledConfig>& compiled) {
  if (key_shares_config_.lock() == compiled) return;
  key_shares_config_ = compiled;
  key_shares_.clear();
  const std::vector<PoolOptions>& pools = compiled->config.pools;
  for (size_t index = 0; index < pools.size(); ++index) {
    key_shares_.push_back(
        estimate_key_shares(*compiled->placements[index], pools[index].nodes.size()));
  }
}

std::string StatusFormatter::format_json(const Snapshot& snapshot,
                                         const SharedState& shared_state) {
  update_key_shares(snapshot.compiled_config);
  const Config& config = snapshot.compiled_config->config;
  const ClientTotals totals = shared_state.get_totals();
  return json::serialize(json::object{
      {"version", MCSIDECAR_VERSION},
      {"started", to_unix_milliseconds(shared_state.started)},
      {"time", to_unix_milliseconds(std::chrono::system_clock::now())},
      {"connections", shared_state.connections.load()},
      {"max_connections", config.max_connections},
      {"buffer_bytes", snapshot.buffer_bytes},
      {"memory_limit", config.memory_limit},
      {"login_failures", totals[static_cast<size_t>(ClientStat::AuthErrors)]},
      {"rejected", totals[static_cast<size_t>(ClientStat::RejectedConnections)]},
      {"first_bound_us", LatencyHistogram::kFirstBound / 1us},
      {"latency", make_latency_json(snapshot)},
      {"pools", make_pools_json(snapshot, shared_state.discovery(), key_shares_)},
      {"routes", make_routes_json(snapshot)},
      {"patterns", make_patterns_json()},
      {"show_keys", config.show_keys},
      {"hot_keys", make_hot_keys_json(snapshot)},
      {"reload", make_reload_json(shared_state.reload_status())},
  });
}

}  // namespace mcsidecar
