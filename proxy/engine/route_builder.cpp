#include "proxy/engine/route_builder.h"

#include <set>

#include "patterns/gutter/gutter_backend.h"
#include "patterns/key_alias/key_alias_route.h"
#include "patterns/migration/migration_backend.h"
#include "patterns/namespace/namespace_route.h"
#include "patterns/near_cache/near_cache_route.h"
#include "patterns/replication/replication_backend.h"
#include "patterns/stampede/fill_fencing_route.h"
#include "patterns/stampede/revalidation_route.h"
#include "patterns/stampede/single_flight_route.h"
#include "patterns/ttl_jitter/ttl_jitter_route.h"
#include "patterns/value_transform/value_transform_route.h"
#include "proxy/engine/broadcast_route.h"
#include "routing/null_node.h"

namespace mcsidecar {

namespace {

const RouteEntry* find_route_with_prefix(const RouteTable& table, const std::string& prefix) {
  const RouteEntry* route = table.find_route(prefix);
  return route != nullptr && route->config.prefix == prefix ? route : nullptr;
}

// Compares the routes of a configuration with those of an older table.
class RouteDiff {
 public:
  RouteDiff(const RouteTable& old_table, const Config& config) : old_table_(old_table) {
    for (const RouteConfig& route : old_table.config().routes)
      changed_prefixes_.insert(route.prefix);
    for (const RouteConfig& route : config.routes) {
      if (changed_prefixes_.erase(route.prefix) == 0) changed_prefixes_.insert(route.prefix);
    }
  }

  // Whether `route` has the same settings and matches the same keys as before.
  bool is_unchanged(const RouteConfig& route) const {
    const RouteEntry* old_route = find_route_with_prefix(old_table_, route.prefix);
    const auto nested = changed_prefixes_.lower_bound(route.prefix);
    return old_route != nullptr && old_route->config == route &&
           (nested == changed_prefixes_.end() || !nested->starts_with(route.prefix));
  }

 private:
  const RouteTable& old_table_;
  std::set<std::string_view> changed_prefixes_;  // Added or removed.
};

// Whether the pool named `name` places keys on the same nodes in both tables.
bool has_same_nodes(const RouteTable& left, const RouteTable& right, const std::string& name) {
  const auto left_pool = std::ranges::find(left.config().pools, name, &PoolOptions::name);
  const auto right_pool = std::ranges::find(right.config().pools, name, &PoolOptions::name);
  return left_pool != left.config().pools.end() && *left_pool == *right_pool &&
         left.find_epoch_pools(name) == nullptr && right.find_epoch_pools(name) == nullptr;
}

NearCacheRoute::GroupHasher make_group_hasher(const std::optional<NamespaceOptions>& options) {
  return [options](const HashedKey& key) {
    const auto parsed = options ? parse_namespace_key(*options, key.bytes) : std::nullopt;
    return parsed ? parsed->get_group_hash() : key.hash;
  };
}

}  // namespace

std::unique_ptr<RouteTable> RouteBuilder::build(
    std::shared_ptr<const CompiledConfig> compiled_config, const RouteTable* previous) {
  auto table = std::make_unique<RouteTable>(worker_, std::move(compiled_config));
  add_pools(*table, previous);
  std::optional<RouteDiff> diff;
  if (previous != nullptr) diff.emplace(*previous, table->config());

  for (const RouteConfig& config : table->config().routes) {
    const RouteEntry* old_route =
        previous == nullptr ? nullptr : find_route_with_prefix(*previous, config.prefix);
    const bool keeps_state = old_route != nullptr && diff && diff->is_unchanged(config);
    const MembershipCoordinator* coordinator = find_coordinator(config.pool);
    RouteEntry& route = table->routes_.emplace_back(RouteEntry{
        .config = config,
        .chain = RouteChain(find_active_pool(*table, config.pool)),
        .state = keeps_state ? old_route->state : std::make_shared<StateStore>(),
        .counters = old_route != nullptr ? old_route->counters : std::make_shared<RouteCounters>(),
        .pool_latency = table->latency_by_pool_.at(config.pool),
        .is_awaiting_record = coordinator != nullptr && !coordinator->is_record_loaded()});
    add_layers(*table, route, !keeps_state || !has_same_nodes(*previous, *table, config.pool));
    table->routes_by_prefix_.add(config.prefix, route);
  }
  table->broadcast_route_ = std::make_unique<BroadcastRoute>(*table, shared_);
  return table;
}

void RouteBuilder::add_pools(RouteTable& table, const RouteTable* previous) {
  for (const PoolOptions& options : table.config().pools) {
    const auto& placement = table.compiled_config()->placements[table.pools_.size()];
    table.pools_.emplace_back(table.scope(), options, placement, make_nodes(options));
    const bool existed = previous != nullptr && previous->latency_by_pool_.contains(options.name);
    table.latency_by_pool_[options.name] = existed ? previous->latency_by_pool_.at(options.name)
                                                   : std::make_shared<LatencyHistogram>();
  }
  for (const auto& [name, coordinator] : coordinators_) {
    if (!coordinator->schedule()) continue;
    std::deque<Pool> pools;
    for (const EpochPlacement& epoch : coordinator->schedule()->epochs) {
      pools.emplace_back(table.scope(), epoch.options, epoch.placement, make_nodes(epoch.options));
    }
    table.epochs_by_pool_.try_emplace(name, coordinator->schedule(), std::move(pools));
  }
}

// From the pool up to the client. Stage, in routing/route.h, gives the reasons for the order.
void RouteBuilder::add_layers(RouteTable& table, RouteEntry& route, bool has_new_nodes) {
  const RouteConfig& config = route.config;
  const RouteId id{combine_hashes(hash_bytes(config.prefix), hash_bytes(config.pool))};
  const RouteContext context{table.scope(), id, *route.state, *route.counters, shared_.generations};
  const Pool& pool = find_active_pool(table, config.pool);
  RouteChain& chain = route.chain;

  if (const EpochPools* epochs = table.find_epoch_pools(config.pool)) {
    chain.add_backend<MigrationBackend>(context, pool, *epochs, config.copies);
  }
  if (config.copies > 1) {
    const ReplicationBackend::Options options{config.copies, table.config().zone, has_new_nodes};
    chain.add_backend<ReplicationBackend>(context, pool, options);
  }
  if (const std::string& gutter = pool.options().gutter; !gutter.empty()) {
    chain.add_backend<GutterBackend>(context, find_active_pool(table, gutter), pool.options());
  }

  const StampedeOptions stampede = config.stampede.value_or(StampedeOptions{});
  chain.add_pattern<ValueTransformRoute>(context, config.values);
  if (config.stampede) chain.add_pattern<SingleFlightRoute>(context, stampede);
  if (stampede.serve_stale > 0s || stampede.refresh_early) {
    chain.add_pattern<RevalidationRoute>(context, stampede);
  }
  if (config.ttl_jitter) chain.add_pattern<TtlJitterRoute>(context, *config.ttl_jitter);
  if (stampede.reject_stale_fills) {
    const MembershipCoordinator* coordinator = find_coordinator(config.pool);
    chain.add_pattern<FillFencingRoute>(
        context, coordinator == nullptr ? WallTime() : coordinator->get_epoch_start());
  }
  if (config.name_space) {
    chain.add_pattern<NamespaceRoute>(context, *config.name_space, config.near_cache.has_value());
  } else {
    chain.add_pattern<KeyAliasRoute>(context);
  }
  if (config.near_cache) {
    chain.add_pattern<NearCacheRoute>(context, *config.near_cache, shared_.workers(),
                                      make_group_hasher(config.name_space));
  }
}

std::vector<std::shared_ptr<Node>> RouteBuilder::make_nodes(const PoolOptions& pool) {
  std::vector<std::shared_ptr<Node>> nodes;
  nodes.reserve(pool.nodes.size());
  for (const NodeOptions& node : pool.nodes) nodes.push_back(node_factory_(pool, node));
  if (nodes.empty()) nodes.push_back(std::make_shared<NullNode>(worker_));
  return nodes;
}

// The pool whose members own the keys now.
Pool& RouteBuilder::find_active_pool(RouteTable& table, const std::string& name) const {
  const auto epochs = table.epochs_by_pool_.find(name);
  if (epochs != table.epochs_by_pool_.end()) return epochs->second.get_pool_at(worker_.wall_time);
  return *std::ranges::find_if(table.pools_,
                               [&](const Pool& pool) { return pool.options().name == name; });
}

const MembershipCoordinator* RouteBuilder::find_coordinator(const std::string& pool) const {
  const auto entry = coordinators_.find(pool);
  return entry == coordinators_.end() ? nullptr : entry->second.get();
}

void invalidate_bypassed_caches(const RouteTable& old_table, const RouteTable& current_table,
                                GenerationTable& generations) {
  const RouteDiff diff(old_table, current_table.config());
  const auto was_bypassed = [&](const RouteConfig& route) {
    return route.near_cache && !diff.is_unchanged(route);
  };
  if (std::ranges::any_of(current_table.config().routes, was_bypassed)) {
    generations.invalidate_all();
  }
}

}  // namespace mcsidecar
