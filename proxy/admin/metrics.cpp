#include "proxy/admin/metrics.h"

#include "proxy/admin/route_metrics.h"
#include "proxy/base/escape.h"
#include "proxy/base/format.h"
#include "proxy/base/log.h"

namespace mcsidecar {

namespace {

class PrometheusWriter {
 public:
  void begin_family(std::string_view name, std::string_view help, std::string_view type = "") {
    family_name_ = format_string("mcsidecar_{}", name);
    if (type.empty()) type = name.ends_with("_total") ? "counter" : "gauge";
    text += format_string("# HELP {0} {1}\n# TYPE {0} {2}\n", family_name_, help, type);
  }

  template <typename T>
  void write_sample(std::string_view labels, T value, std::string_view suffix = "") {
    text += format_string("{}{}{{{}}} {}\n", family_name_, suffix, labels, value);
  }

  template <typename T>
  void write_unlabeled(std::string_view name, std::string_view help, T value) {
    begin_family(name, help);
    text += format_string("{} {}\n", family_name_, value);
  }

  std::string text;

 private:
  std::string family_name_;
};

void write_process_metrics(PrometheusWriter& writer, const Snapshot& snapshot,
                           const SharedState& shared_state) {
  const Config& config = snapshot.compiled_config->config;
  const ClientTotals totals = shared_state.get_totals();
  const auto get_total = [&](ClientStat client_stat) {
    return totals[static_cast<size_t>(client_stat)];
  };
  writer.begin_family("build_info", "The version, as a label.");
  writer.write_sample("version=\"" MCSIDECAR_VERSION "\"", 1);
  writer.write_unlabeled("start_timestamp_seconds", "When the sidecar started.",
                         shared_state.started.time_since_epoch() / 1s);
  writer.write_unlabeled("connections", "Open client connections.",
                         shared_state.connections.load());
  writer.write_unlabeled("connections_limit", "The maximum number of client connections.",
                         config.max_connections);
  writer.write_unlabeled("connections_accepted_total", "Client connections accepted.",
                         get_total(ClientStat::TotalConnections));
  writer.write_unlabeled("connections_rejected_total", "Client connections refused at the limit.",
                         get_total(ClientStat::RejectedConnections));
  writer.write_unlabeled("connections_shed_total",
                         "Stalled client connections closed to free memory.",
                         get_total(ClientStat::ShedConnections));
  writer.write_unlabeled("logins_total", "Client authentication attempts.",
                         get_total(ClientStat::AuthAttempts));
  writer.write_unlabeled("login_failures_total", "Failed client authentication attempts.",
                         get_total(ClientStat::AuthErrors));
  writer.write_unlabeled("tls_failures_total", "Clients that did not complete a TLS handshake.",
                         get_total(ClientStat::HandshakeErrors));
  writer.write_unlabeled("received_bytes_total", "Bytes from clients.",
                         get_total(ClientStat::BytesRead));
  writer.write_unlabeled("sent_bytes_total", "Bytes to clients.",
                         get_total(ClientStat::BytesWritten));
  writer.write_unlabeled("buffer_bytes", "Memory used by request and reply buffers.",
                         snapshot.buffer_bytes);
  writer.write_unlabeled("buffer_limit_bytes", "The memory_limit setting.", config.memory_limit);
  writer.write_unlabeled("log_lines_dropped_total",
                         "Log lines lost because standard error blocked or failed.",
                         get_dropped_log_line_count());
}

void write_reload_metrics(PrometheusWriter& writer, const ReloadStatus& status) {
  writer.write_unlabeled("config_ok", "0 if the latest reload was rejected.", int{status.ok()});
  writer.write_unlabeled("config_reloads_total", "Reloads that took effect.", status.successes);
  writer.write_unlabeled("config_reload_failures_total", "Reloads that were rejected.",
                         status.failures);
  writer.write_unlabeled("config_needs_restart", "Changed settings that require a restart.",
                         status.needs_restart.size());
  writer.begin_family("config_info", "The hash of the file being served, as a label.");
  writer.write_sample(format_string("hash=\"{:016x}\"", status.content_hash), 1);
}

void write_discovery_metrics(PrometheusWriter& writer, const DiscoveryStatuses& pools) {
  const auto write_pool_family = [&](const char* name, const char* help, auto field) {
    writer.begin_family(name, help);
    for (const auto& [pool, status] : pools) {
      writer.write_sample("pool=" + quote_text(pool), uint64_t{status.*field});
    }
  };
  write_pool_family("discovery_ok", "1 if the latest discovery query succeeded.",
                    &DiscoveryStatus::is_ok);
  write_pool_family("discovery_failures_total",
                    "Discovery queries that failed or returned no nodes.",
                    &DiscoveryStatus::failures);
  write_pool_family("discovery_changes_total", "Discovery results that changed the nodes.",
                    &DiscoveryStatus::changes);
  write_pool_family("discovery_missing_nodes",
                    "Nodes absent from the latest result and not yet removed.",
                    &DiscoveryStatus::missing_count);
}

void write_migration_metrics(PrometheusWriter& writer, const Snapshot& snapshot) {
  const auto write_pool_family = [&](const char* name, const char* help,
                                     WallTime PoolSnapshot::* field) {
    writer.begin_family(name, help);
    for (size_t pool = 0; pool < snapshot.pools.size(); ++pool) {
      writer.write_sample("pool=" + quote_text(snapshot.compiled_config->config.pools[pool].name),
                          to_seconds((snapshot.pools[pool].*field).time_since_epoch()));
    }
  };
  write_pool_family("handover_switch_timestamp_seconds",
                    "When the newest membership takes effect, or 0.",
                    &PoolSnapshot::migration_switch_time);
  write_pool_family("handover_end_timestamp_seconds", "When key migration ends, or 0.",
                    &PoolSnapshot::migration_end_time);
}

void write_route_metrics(PrometheusWriter& writer, const Snapshot& snapshot) {
  std::vector<std::pair<std::string, const RouteCounters*>> routes;
  routes.reserve(snapshot.routes.size());
  for (const RouteConfig& route : snapshot.compiled_config->config.routes) {
    routes.emplace_back(format_string("pool={},route={}", quote_text(route.pool),
                                      quote_text(format_route_label(route))),
                        &snapshot.routes[routes.size()]);
  }
  writer.begin_family("requests_total", "Commands, counting each key of a multiget.");
  for (const auto& [labels, counters] : routes)
    writer.write_sample(labels, sum_counters(*counters, kOutcome));
  writer.begin_family("loads_avoided_total", "Hits that would have been misses without a pattern.");
  for (const auto& [labels, counters] : routes)
    writer.write_sample(labels, sum_counters(*counters, kAvoidedLoad));
  writer.begin_family("route_duration_seconds", "Time from reading a command to its reply.",
                      "summary");
  for (const auto& [labels, counters] : routes) {
    writer.write_sample(labels, to_seconds(Duration(counters->nanoseconds)), "_sum");
    writer.write_sample(labels, sum_counters(*counters, kOutcome), "_count");
  }
  for (const RouteMetric& metric : kRouteMetrics) {
    writer.begin_family(format_string("{}_total", metric.name), metric.help);
    for (const auto& [labels, counters] : routes) {
      // Omit zero pattern counters: every pod exports each series, and most routes use few
      // patterns.
      const uint64_t value = counters->*metric.counter;
      if (value > 0 || metric.kind == kOutcome) writer.write_sample(labels, value);
    }
  }
}

void write_latency_metrics(PrometheusWriter& writer, const Snapshot& snapshot) {
  writer.begin_family("request_duration_seconds", "Time from reading a command to its reply.",
                      "histogram");
  for (size_t pool = 0; pool < snapshot.pools.size(); ++pool) {
    const LatencyHistogram& latency = snapshot.pools[pool].latency;
    const std::string labels =
        "pool=" + quote_text(snapshot.compiled_config->config.pools[pool].name);
    uint64_t count = 0;
    for (size_t bucket = 0; bucket < latency.buckets.size(); ++bucket) {
      const std::string bound =
          bucket < LatencyHistogram::kBoundCount
              ? format_string("{:g}", to_seconds(LatencyHistogram::get_upper_bound(bucket)))
              : "+Inf";
      count += latency.buckets[bucket];
      writer.write_sample(format_string("{},le=\"{}\"", labels, bound), count, "_bucket");
    }
    writer.write_sample(labels, to_seconds(latency.total), "_sum");
    writer.write_sample(labels, count, "_count");
  }
}

void write_node_metrics(PrometheusWriter& writer, const Snapshot& snapshot) {
  std::vector<std::pair<std::string, const NodeSnapshot*>> nodes;
  for (size_t pool = 0; pool < snapshot.pools.size(); ++pool) {
    const PoolOptions& options = snapshot.compiled_config->config.pools[pool];
    for (size_t node = 0; node < options.nodes.size(); ++node) {
      nodes.emplace_back(format_string("pool={},node={}", quote_text(options.name),
                                       quote_text(options.nodes[node].label())),
                         &snapshot.pools[pool].nodes[node]);
    }
  }
  const auto write_counter_family = [&](const char* name, const char* help,
                                        uint64_t NodeCounters::* field) {
    writer.begin_family(name, help);
    for (const auto& [labels, node] : nodes) writer.write_sample(labels, node->counters.*field);
  };
  const auto write_stats_family = [&](const char* name, const char* help,
                                      uint64_t NodeStats::* field) {
    writer.begin_family(name, help);
    for (const auto& [labels, node] : nodes) {
      if (node->stats) writer.write_sample(labels, (*node->stats).*field);
    }
  };
  writer.begin_family("node_up", "0 from when the node is marked down until it has recovered.");
  for (const auto& [labels, node] : nodes) writer.write_sample(labels, int{node->is_up});
  writer.begin_family("node_journal_keys",
                      "Pending invalidations: keys to delete on the node when it recovers.");
  for (const auto& [labels, node] : nodes)
    writer.write_sample(labels, node->pending_invalidation_count);
  write_counter_family("node_requests_total", "Requests for the node.", &NodeCounters::requests);
  write_counter_family("node_coalesced_total", "Reads coalesced with another read of the same key.",
                       &NodeCounters::coalesced);
  write_counter_family("node_failures_total", "Requests that got no reply.",
                       &NodeCounters::failures);
  write_counter_family("node_outages_total", "Times the node was marked down.",
                       &NodeCounters::outage_count);
  write_counter_family("node_login_failures_total",
                       "Connections refused for a wrong or missing password.",
                       &NodeCounters::auth_failures);
  write_counter_family("node_tls_failures_total",
                       "Connections to the node that failed with a TLS error.",
                       &NodeCounters::tls_failures);
  write_stats_family("node_memory_bytes", "Memory used by the node's items.", &NodeStats::bytes);
  write_stats_family("node_memory_limit_bytes", "The node's memory for items.",
                     &NodeStats::limit_bytes);
  write_stats_family("node_items", "Items on the node.", &NodeStats::items);
  write_stats_family("node_connections", "The node's open connections.", &NodeStats::connections);
  write_stats_family("node_connections_limit", "The node's connection limit.",
                     &NodeStats::max_connections);
  write_stats_family("node_evictions_total", "Unexpired items evicted to free memory.",
                     &NodeStats::evictions);
}

}  // namespace

std::string format_metrics(const Snapshot& snapshot, const SharedState& shared_state) {
  PrometheusWriter writer;
  write_process_metrics(writer, snapshot, shared_state);
  write_reload_metrics(writer, shared_state.reload_status());
  write_discovery_metrics(writer, shared_state.discovery());
  write_migration_metrics(writer, snapshot);
  write_route_metrics(writer, snapshot);
  write_latency_metrics(writer, snapshot);
  write_node_metrics(writer, snapshot);
  return std::move(writer.text);
}

}  // namespace mcsidecar
