// Reads the `routes` section.
#include <set>

#include "proxy/base/format.h"
#include "proxy/config/sections.h"
#include "proxy/protocol/message.h"
#include "routing/placement/placement.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxRoutes = 10'000;

std::string read_prefix(const ConfigNode& value, std::set<std::string>& seen_prefixes) {
  if (value.is_null()) throw ConfigError("needs a value; \"\" matches every key");
  const std::string& prefix = value.as_text();
  if (prefix.size() > kMaxKeySize) {
    throw ConfigError(format_string("is longer than any key ({} bytes)", kMaxKeySize));
  }
  if (!seen_prefixes.insert(prefix).second) {
    throw ConfigError(format_string("duplicate prefix {}", quote_value(prefix)));
  }
  return prefix;
}

void read_route(const ConfigNode& section, std::span<const PoolOptions> pools,
                std::set<std::string>& seen_prefixes, RouteConfig& route) {
  if (pools.size() == 1) route.pool = pools.front().name;
  section.read_settings({
      {"prefix", [&](const ConfigNode& value) { route.prefix = read_prefix(value, seen_prefixes); },
       kRequired},
      {"pool", [&](const ConfigNode& value) { route.pool = value.as_name(); }, pools.size() > 1},
      {"copies",
       [&](const ConfigNode& value) {
         route.copies = parse_integer(value.as_text(), 1, kMaxReplicaCount);
       }},
      {"on_error",
       [&](const ConfigNode& value) {
         route.on_error =
             value.as_choice<OnError>({{"miss", OnError::Miss}, {"error", OnError::Error}});
       }},
      {"ttl_jitter", [&](const ConfigNode& value) { route.ttl_jitter = read_ttl_jitter(value); }},
      {"stampede", [&](const ConfigNode& value) { route.stampede = read_stampede(value); }},
      {"near_cache", [&](const ConfigNode& value) { route.near_cache = read_near_cache(value); }},
      {"namespace",
       [&](const ConfigNode& value) {
         route.name_space = read_namespace(value);
         route.has_namespace_off = !route.name_space;
       }},
      {"compress", [&](const ConfigNode& value) { route.values.compress = read_compress(value); }},
      {"split", [&](const ConfigNode& value) { route.values.split = read_split(value); }},
      {"encrypt", [&](const ConfigNode& value) { route.values.encrypt = read_encrypt(value); }},
  });
}

}  // namespace

void read_routes(const ConfigNode& section, Config& config) {
  if (section.is_null()) return;  // Every route is commented out.
  if (!section.is_list()) throw ConfigError("expected a list; start each route with \"- prefix:\"");
  std::set<std::string> seen_prefixes;
  const bool is_valid = section.try_read([&](const ConfigNode& list) {
    list.for_each_item(kMaxRoutes, [&](const ConfigNode& item) {
      read_route(item, config.pools, seen_prefixes, config.routes.emplace_back());
    });
  });
  if (is_valid) return;
  // The namespace rules compare routes with each other, and would report false errors for a route
  // that was only partly read.
  for (RouteConfig& route : config.routes) route.name_space.reset();
}

}  // namespace mcsidecar
