#include "proxy/config/validation.h"

#include <algorithm>
#include <map>

#include "proxy/base/format.h"
#include "proxy/base/memory_pool.h"
#include "proxy/base/string_util.h"
#include "proxy/config/limits.h"
#include "proxy/config/local_address.h"
#include "proxy/config/scalars.h"
#include "proxy/config/suggestions.h"
#include "routing/placement/placement.h"

namespace mcsidecar {
namespace {

// More than ErrorCollector reports.
constexpr size_t kMaxViolations = 256;
// A spelling suggestion computes an edit distance to each of up to 256 pool names.
constexpr size_t kMaxViolationsWithSuggestions = 10;

// True if `route` has a namespace and also matches the key that invalidates it, which has "*" in
// each segment that is not part of the namespace.
bool matches_invalidation_key(const RouteConfig& route) {
  if (!route.name_space) return false;
  std::string_view prefix = route.prefix;
  for (uint32_t segment_mask = route.name_space->segments; !prefix.empty(); segment_mask >>= 1) {
    const std::string_view segment = take_field(prefix, ':');
    if ((segment_mask & 1) == 0 && segment != "*") return false;
  }
  return true;
}

class Validator {
 public:
  explicit Validator(const Config& config) : config_(config) {
    for (const PoolOptions& pool : config.pools) pools_.emplace(pool.name, &pool);
    for (const RouteConfig& route : config.routes) {
      if (matches_invalidation_key(route)) namespace_owners_.emplace(route.prefix, &route);
    }
  }

  std::vector<ConfigViolation> find_violations() && {
    check_listener_auth();
    check_tls_exceptions();
    check_memory_limit();
    for (const PoolOptions& pool : config_.pools) {
      check_placement(pool);
      check_node_security(pool);
      check_gutter(pool);
    }
    for (size_t index = 0; index < config_.routes.size() && !is_full(); ++index) {
      check_route_pool(index);
      check_split_size(index);
      check_namespace(index);
    }
    return std::move(violations_);
  }

 private:
  bool is_full() const { return violations_.size() >= kMaxViolations; }

  void add_violation(SettingPath path, std::string message) {
    if (!is_full()) violations_.push_back({std::move(path), std::move(message)});
  }

  // Adds a violation at `path` and returns null if no pool has `name`.
  const PoolOptions* resolve_pool(const std::string& name, SettingPath path) {
    if (const auto found = pools_.find(name); found != pools_.end()) return found->second;
    if (violations_.size() >= kMaxViolationsWithSuggestions) {
      add_violation(std::move(path), format_string("unknown pool {}", quote_value(name)));
      return nullptr;
    }
    std::vector<std::string_view> names;
    names.reserve(config_.pools.size());
    for (const PoolOptions& pool : config_.pools) names.push_back(pool.name);
    add_violation(std::move(path), format_string("unknown pool {}; {}", quote_value(name),
                                                 format_suggestion(name, names)));
    return nullptr;
  }

  void check_listener_auth() {
    if (config_.allow_unauthenticated || !config_.users.empty()) return;
    for (const Address& address : config_.listen) {
      const TlsConfig* tls = config_.find_listener_tls(address);
      const bool requires_certificate = tls != nullptr && !tls->settings.authorities.empty();
      if (is_local_address(address) || requires_certificate) continue;
      return add_violation(
          {"listen"},
          format_string("anyone who can reach {} could read and change the cache; set auth, or "
                        "accept that with allow_unauthenticated: true or --allow-unauthenticated",
                        quote_value(address.text())));
    }
  }

  void check_tls_exceptions() {
    for (size_t index = 0; index < config_.without_tls.size(); ++index) {
      const Address& address = config_.without_tls[index];
      if (address == Address{} || std::ranges::contains(config_.listen, address)) continue;
      add_violation({"tls", "except", index}, format_string("{} is not one of the listen addresses",
                                                            quote_value(address.text())));
    }
  }

  void check_memory_limit() {
    const uint64_t required_bytes = config_.workers * kMinMemoryPerWorker;
    if (config_.memory_limit >= required_bytes) return;
    const bool is_default = config_.memory_limit == Config{}.memory_limit;
    add_violation({is_default ? "workers" : "memory_limit"},
                  format_string("{} workers need a memory_limit of at least {}MiB", config_.workers,
                                required_bytes / kMiB));
  }

  void check_placement(const PoolOptions& pool) {
    using enum PlacementMode;
    const PlacementMode mode = pool.placement.mode;
    const bool supports_weights =
        mode != Spymemcached && mode != Pymemcache && mode != MemcachedProxy;
    uint64_t total_weight = 0;
    for (size_t index = 0; index < pool.nodes.size(); ++index) {
      const NodeOptions& node = pool.nodes[index];
      total_weight += node.weight;
      if (node.address == Address{}) continue;
      if (node.weight != 1 && !supports_weights) {
        add_violation({"pools", pool.name, "nodes", index, "weight"},
                      "this placement has no weights");
      }
      if (mode == SpymemcachedKetama && node.name.empty() && !is_ipv4(node.address.host)) {
        add_violation({"pools", pool.name, "nodes", index},
                      "spymemcached hashes the address as Java prints it, so this node needs a "
                      "name such as \"cache-0/10.0.0.1:11211\"");
      }
    }
    if (mode == Native && total_weight > kMaxNativeWeight) {
      add_violation(
          {"pools", pool.name, "nodes"},
          format_string("the weights add up to more than {}; scale them down", kMaxNativeWeight));
    }
    if (mode == SpymemcachedKetama && pool.discover && pool.discover->source != Address{} &&
        pool.discover->method != DiscoverOptions::Method::Dns) {
      add_violation({"pools", pool.name, "discover"},
                    "spymemcached hashes the address as Java prints it, so list the nodes instead");
    }
  }

  void check_node_security(const PoolOptions& pool) {
    const NodeSecurityOptions& security = pool.security;
    if (security.login && !security.is_binary() &&
        security.login->password.reveal().contains(' ')) {
      add_violation({"pools", pool.name, "auth", "password_file"},
                    "ASCII authentication cannot send a password with a space");
    }
    if (!security.tls) return;
    const TlsSettings& tls = security.tls->settings;
    if (!tls.verify && !tls.authorities.empty()) {
      add_violation({"pools", pool.name, "tls", "ca_file"}, "has no effect while verify is off");
    }
    const auto is_unix = [](const NodeOptions& node) { return node.address.is_unix(); };
    if (tls.server_name.empty() && std::ranges::any_of(pool.nodes, is_unix)) {
      add_violation({"pools", pool.name, "tls"},
                    "needs a server_name, since a node on a Unix socket has no host name");
    }
  }

  void check_gutter(const PoolOptions& pool) {
    if (pool.gutter.empty()) return;
    const SettingPath path{"pools", pool.name, "gutter"};
    const PoolOptions* gutter = resolve_pool(pool.gutter, path);
    if (gutter == nullptr) return;
    if (gutter == &pool) {
      add_violation(path, "a pool cannot be its own gutter");
    } else if (gutter->security.is_binary() && !pool.security.is_binary()) {
      add_violation(path, format_string("pool {} uses SASL, so it does not support every command "
                                        "that this pool does",
                                        quote_value(gutter->name)));
    } else if (!gutter->gutter.empty()) {
      add_violation(path,
                    format_string("pool {} has a gutter of its own; gutters cannot be chained",
                                  quote_value(gutter->name)));
    }
  }

  void check_route_pool(size_t index) {
    const RouteConfig& route = config_.routes[index];
    if (route.pool.empty() || pools_.empty()) return;
    const PoolOptions* pool = resolve_pool(route.pool, {"routes", index, "pool"});
    if (pool == nullptr) return;
    // A pool with `discover` has no nodes yet.
    if (!pool->nodes.empty() && route.copies > pool->nodes.size()) {
      add_violation({"routes", index, "copies"},
                    format_string("{0} copies need {0} nodes, but pool {1} has {2}", route.copies,
                                  quote_value(pool->name), pool->nodes.size()));
    }
    if (!pool->security.is_binary()) return;
    const std::string message = format_string(
        "needs an item's remaining TTL, which the SASL nodes of pool {} cannot report",
        quote_value(pool->name));
    const StampedeOptions stampede = route.stampede.value_or(StampedeOptions{});
    if (route.copies > 1) add_violation({"routes", index, "copies"}, message);
    if (route.near_cache) add_violation({"routes", index, "near_cache"}, message);
    if (stampede.serve_stale > 0s)
      add_violation({"routes", index, "stampede", "serve_stale"}, message);
    if (stampede.refresh_early)
      add_violation({"routes", index, "stampede", "refresh_early"}, message);
  }

  void check_split_size(size_t index) {
    const auto& split = config_.routes[index].values.split;
    if (!split) return;
    if (split->max_size <= MemoryPool(config_.memory_limit / config_.workers).max_value_size())
      return;
    add_violation(
        {"routes", index, "split"},
        format_string("a value must fit in half of one worker's memory, so a max_size of "
                      "{} bytes needs a memory_limit of at least {}MiB",
                      split->max_size, (split->max_size * 2 * config_.workers + kMiB - 1) / kMiB));
  }

  // The route that receives the namespace invalidations for keys that start with `prefix`.
  const RouteConfig* find_namespace_owner(std::string_view prefix) const {
    for (; !namespace_owners_.empty(); prefix.remove_suffix(1)) {
      const auto found = namespace_owners_.find(prefix);
      if (found != namespace_owners_.end()) return found->second;
      if (prefix.empty()) break;
    }
    return nullptr;
  }

  void check_namespace(size_t index) {
    const RouteConfig& route = config_.routes[index];
    if (route.has_namespace_off || matches_invalidation_key(route)) return;
    const RouteConfig* owner = find_namespace_owner(route.prefix);
    if (owner == nullptr && route.name_space) {
      add_violation({"routes", index, "namespace"},
                    "a delete with * in it would never match this prefix; give the same namespace "
                    "to a route with a shorter prefix");
    } else if (owner != nullptr &&
               (route.name_space != owner->name_space || route.pool != owner->pool)) {
      add_violation({"routes", index, "prefix"},
                    format_string("invalidating a namespace of route {} would leave these keys; "
                                  "give this route the same namespace and pool, or set "
                                  "`namespace: off`",
                                  quote_value(owner->prefix)));
    }
  }

  const Config& config_;
  std::map<std::string_view, const PoolOptions*> pools_;             // By name.
  std::map<std::string_view, const RouteConfig*> namespace_owners_;  // By prefix.
  std::vector<ConfigViolation> violations_;
};

}  // namespace

std::expected<void, std::vector<ConfigViolation>> validate_config(const Config& config) {
  std::vector<ConfigViolation> violations = Validator(config).find_violations();
  if (!violations.empty()) return std::unexpected(std::move(violations));
  return {};
}

std::string format_violation(const ConfigViolation& violation) {
  std::string text;
  for (const auto& segment : violation.path) {
    if (const auto* key = std::get_if<std::string>(&segment)) {
      text += format_string("{}{}", text.empty() ? "" : ".", *key);
    } else {
      text += format_string("[{}]", std::get<size_t>(segment));
    }
  }
  return format_string("{}: {}", text, violation.message);
}

}  // namespace mcsidecar
