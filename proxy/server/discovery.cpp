#include "proxy/server/discovery.h"

#include <cstring>
#include <span>

#include "proxy/base/format.h"
#include "proxy/base/log.h"
#include "proxy/config/local_address.h"
#include "proxy/io/dns_cache.h"
#include "proxy/server/elasticache_discovery.h"

namespace mcsidecar {

namespace {

constexpr size_t kMaxMembers = 1024;
// A pool without nodes serves no requests, so it is polled at least this often.
constexpr Duration kEmptyPoolInterval = 1s;

std::vector<NodeOptions> make_nodes_from_services(const std::vector<Address>& services) {
  std::vector<NodeOptions> nodes;
  nodes.reserve(services.size());
  for (const Address& service : services) nodes.push_back({.address = service});
  return nodes;
}

// Uses only the first address's family, because a dual-stack pod is one node.
std::vector<NodeOptions> make_nodes_from_ips(uint16_t port,
                                             const std::vector<asio::ip::address>& ips) {
  std::vector<NodeOptions> nodes;
  for (const asio::ip::address& ip : ips) {
    if (ip.is_v4() == ips[0].is_v4()) nodes.push_back({.address = {ip.to_string(), port}});
  }
  return nodes;
}

QueryHandle query_nodes(const DnsResolver& resolver, const DiscoverOptions& options,
                        const PoolOptions& pool, const ResultHandler<NodeOptions>& handler) {
  const Address& source = options.source;
  if (options.method == DiscoverOptions::Method::Elasticache) {
    return query_elasticache_nodes(resolver, source, pool, handler);
  }
  if (options.method == DiscoverOptions::Method::Srv) {
    return resolver.resolve_srv(source.host, [handler](const auto& services) {
      handler(services.transform(make_nodes_from_services));
    });
  }
  return resolver.resolve_host(source.host, [handler, port = source.port](const auto& ips) {
    handler(ips.transform(std::bind_front(make_nodes_from_ips, port)));
  });
}

std::string format_labels(const std::vector<std::string>& labels) {
  constexpr size_t kMaxLoggedLabels = 8;
  const size_t count = std::min(labels.size(), kMaxLoggedLabels);
  return format_string("{}{}", join_strings(std::span(labels).first(count), " "),
                       count < labels.size() ? " ..." : "");
}

}  // namespace

void Discovery::configure(const Config& config) {
  const bool has_new_servers =
      std::exchange(resolver_.servers, config.dns_servers) != config.dns_servers;
  config_ = config;
  std::map<std::string, PoolState> previous_states = std::exchange(pools_, {});
  for (const PoolOptions& pool : config.pools) {
    if (!pool.discover) continue;
    auto existing = previous_states.extract(pool.name);
    if (existing && existing.mapped().options.source == pool.discover->source) {
      PoolState& state = pools_.insert(std::move(existing)).position->second;
      state.options = *pool.discover;
      if (std::exchange(state.pool, pool) != pool || has_new_servers) start_query(state);
    } else {
      start_query(pools_
                      .emplace(pool.name, PoolState{pool, *pool.discover,
                                                    asio::steady_timer(resolver_.executor)})
                      .first->second);
    }
  }
  publish_status();
}

void Discovery::add_discovered_nodes(Config& config, const Config* previous) const {
  for (PoolOptions& pool : config.pools) {
    const auto state = pools_.find(pool.name);
    if (state == pools_.end()) continue;
    for (const auto& [label, member] : state->second.members) pool.nodes.push_back(member.node);
    // Natural order (pod-2 before pod-10), for the placement modes that depend on a node's index.
    std::ranges::sort(pool.nodes, [](const NodeOptions& left, const NodeOptions& right) {
      return strverscmp(left.label().c_str(), right.label().c_str()) < 0;
    });
    if (!pool.nodes.empty() || previous == nullptr) continue;
    const auto previous_pool = std::ranges::find(previous->pools, pool.name, &PoolOptions::name);
    if (previous_pool != previous->pools.end()) pool.nodes = previous_pool->nodes;
  }
}

void Discovery::wait_for_initial_results(Duration timeout) {
  const Instant deadline = std::chrono::steady_clock::now() + timeout;
  const auto is_pending = [](const auto& entry) { return !entry.second.has_result; };
  while (std::ranges::any_of(pools_, is_pending)) {
    if (resolver_.executor.context().run_one_until(deadline) == 0) break;
  }
}

void Discovery::start_query(PoolState& state) {
  state.poll_timer.cancel();
  state.query = query_nodes(resolver_, state.options, state.pool,
                            std::bind_front(&Discovery::on_query_result, this, std::ref(state)));
}

QueryResult<NodeOptions> Discovery::validate_nodes(std::vector<NodeOptions> nodes) const {
  const auto is_own = [this](const NodeOptions& node) {
    return is_own_address(config_, node.address);
  };
  if (std::ranges::any_of(nodes, is_own)) {
    return std::unexpected("it listed this sidecar's own address");
  }
  if (nodes.size() > kMaxMembers) {
    return std::unexpected(format_string("it listed over {} nodes", kMaxMembers));
  }
  return nodes;
}

void Discovery::on_query_result(PoolState& state, QueryResult<NodeOptions> result) {
  state.query.reset();
  state.has_result = true;
  if (result) result = validate_nodes(std::move(*result));

  const std::string& name = state.pool.name;
  const bool was_ok = std::exchange(state.status.is_ok, result.has_value());
  if (!result) ++state.status.failures;
  if (!result && (state.status.failures == 1 || was_ok)) {
    log(LogLevel::Warning, "pool {}: discovery from {} failed, so it keeps its {} nodes: {}", name,
        state.options.source.host, state.members.size(), result.error());
  } else if (result && !was_ok && state.status.failures > 0) {
    log(LogLevel::Info, "pool {}: discovery has recovered", name);
  }
  const bool has_changed = result && update_members(state, *result);
  publish_status();

  const Duration interval = state.options.interval;
  state.poll_timer.expires_after(
      add_jitter(state.members.empty() ? std::min(interval, kEmptyPoolInterval) : interval));
  state.poll_timer.async_wait([this, name](error_code cancelled) {
    if (!cancelled && pools_.contains(name)) start_query(pools_.at(name));
  });
  if (has_changed) on_change_();
}

bool Discovery::update_members(PoolState& state, const std::vector<NodeOptions>& nodes) {
  const Instant now = std::chrono::steady_clock::now();
  std::map<std::string, Member> members;
  for (const NodeOptions& node : nodes) members.emplace(node.label(), Member{node});

  std::map<std::string_view, std::vector<std::string>> changes;
  for (const auto& [label, member] : members) {
    const auto previous = state.members.find(label);
    if (previous == state.members.end()) {
      changes["added"].push_back(label);
    } else if (previous->second.node != member.node) {
      changes["moved"].push_back(label);
    }
  }
  state.status.missing_count = 0;
  for (const auto& [label, previous] : state.members) {
    if (members.contains(label)) continue;
    const Instant missing_since = std::min(previous.missing_since, now);
    if (now - missing_since >= state.options.forget_after || members.size() == kMaxMembers) {
      changes["removed"].push_back(label);
    } else {
      members.emplace(label, Member{previous.node, missing_since});
      ++state.status.missing_count;
    }
  }
  state.members = std::move(members);
  if (changes.empty()) return false;

  ++state.status.changes;
  std::string text;
  for (const auto& [change, labels] : changes) {
    text += format_string("; {} {}", change, format_labels(labels));
  }
  log(LogLevel::Info, "pool {}: discovered {} nodes{}", state.pool.name, state.members.size(),
      text);
  return true;
}

void Discovery::publish_status() const {
  DiscoveryStatuses statuses;
  for (const auto& [name, state] : pools_) statuses[name] = state.status;
  shared_state_.set_discovery(std::move(statuses));
}

Config discover_nodes_once(Config config) {
  constexpr Duration kTimeout = 10s;
  asio::io_context context;
  SharedState shared_state(1, {});
  Discovery discovery(context.get_executor(), shared_state, [] {});
  discovery.configure(config);
  discovery.wait_for_initial_results(kTimeout);
  discovery.add_discovered_nodes(config, nullptr);
  return config;
}

}  // namespace mcsidecar
