// One worker's routes for one configuration; proxy/engine/route_builder.cpp fills it. Calls in
// flight keep their table in use, so a new configuration never affects them.
#pragma once

#include <deque>
#include <map>

#include "proxy/stats/latency_histogram.h"
#include "proxy/worker/compiled_config.h"
#include "routing/membership/epoch_pools.h"
#include "routing/prefix_tree.h"
#include "routing/route_chain.h"

namespace mcsidecar {

// One configured route. The shared pointers are passed on to the next table.
struct RouteEntry {
  const RouteConfig& config;
  RouteChain chain;
  std::shared_ptr<StateStore> state;
  std::shared_ptr<RouteCounters> counters;
  std::shared_ptr<LatencyHistogram> pool_latency;
  // Commands must wait until the pool's membership record has been read.
  bool is_awaiting_record = false;
};

class RouteTable {
 public:
  RouteTable(WorkerContext& worker, std::shared_ptr<const CompiledConfig> compiled_config)
      : scope_(worker), compiled_config_(std::move(compiled_config)) {}

  // The route with the longest prefix of `key`, or null.
  RouteEntry* find_route(std::string_view key) const { return routes_by_prefix_.find(key); }
  // The route for commands without a key: flush_all and stats.
  Route& broadcast_route() const { return *broadcast_route_; }

  void on_record_loaded(const std::string& pool);
  // Null unless the pool's members are changing.
  const EpochPools* find_epoch_pools(const std::string& pool) const;
  // The configured pools, followed by the pools of every epoch of those that are changing.
  std::vector<const Pool*> get_all_pools() const;
  // The distinct nodes of `pool`, in its configuration or in any of its epochs.
  std::vector<Node*> get_nodes(const std::string& pool) const;

  AsyncScope& scope() { return scope_; }
  const Config& config() const { return compiled_config_->config; }
  const std::shared_ptr<const CompiledConfig>& compiled_config() const { return compiled_config_; }
  // As configured. While a pool's members change, routes use one of its epoch pools instead.
  const std::deque<Pool>& pools() const { return pools_; }
  const LatencyHistogram& get_latency(const std::string& pool) const {
    return *latency_by_pool_.at(pool);
  }
  const std::deque<RouteEntry>& routes() const { return routes_; }

 private:
  friend class RouteBuilder;

  AsyncScope scope_;
  std::shared_ptr<const CompiledConfig> compiled_config_;
  std::deque<Pool> pools_;
  std::map<std::string, EpochPools> epochs_by_pool_;
  std::map<std::string, std::shared_ptr<LatencyHistogram>> latency_by_pool_;
  std::deque<RouteEntry> routes_;
  PrefixTree<RouteEntry> routes_by_prefix_;
  std::unique_ptr<Route> broadcast_route_;
};

}  // namespace mcsidecar
