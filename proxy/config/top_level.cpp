// Reads the top-level settings.
#include <algorithm>

#include "proxy/base/format.h"
#include "proxy/config/sections.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxListeners = 64;

void read_listen_addresses(const ConfigNode& section, std::vector<Address>& addresses) {
  section.for_each_required_item("address", kMaxListeners, [&](const ConfigNode& item) {
    const Address address = parse_address(item.as_text());
    if (std::ranges::contains(addresses, address)) {
      throw ConfigError(format_string("duplicate address {}", quote_value(item.as_text())));
    }
    addresses.push_back(address);
  });
}

void read_log(const ConfigNode& section, LogOptions& log) {
  using enum LogLevel;
  using enum LogFormat;
  section.read_settings({
      {"format",
       [&](const ConfigNode& value) {
         log.format = value.as_choice<LogFormat>({{"text", Text}, {"json", Json}});
       }},
      {"level",
       [&](const ConfigNode& value) {
         log.level =
             value.as_choice<LogLevel>({{"info", Info}, {"warning", Warning}, {"error", Error}});
       }},
  });
}

}  // namespace

void read_top_level(const ConfigNode& section, Config& config) {
  section.read_settings({
      {"listen", [&](const ConfigNode& value) { read_listen_addresses(value, config.listen); }},
      {"admin", [&](const ConfigNode& value) { read_listen_addresses(value, config.admin); }},
      {"show_keys",
       [&](const ConfigNode& value) { config.show_keys = parse_boolean(value.as_text()); }},
      {"log", [&](const ConfigNode& value) { read_log(value, config.log); }},
      {"drain_delay",
       [&](const ConfigNode& value) {
         config.drain_delay = parse_duration(value.as_text(), 0s, 1h);
       }},
      {"workers",
       [&](const ConfigNode& value) { config.workers = parse_integer(value.as_text(), 1, 256); }},
      {"zone", [&](const ConfigNode& value) { config.zone = value.as_name(); }},
      {"memory_limit",
       [&](const ConfigNode& value) {
         config.memory_limit = parse_size(value.as_text(), kMinMemoryPerWorker, 64 * kGiB);
       }},
      {"journal_size",
       [&](const ConfigNode& value) {
         config.journal_size = parse_size(value.as_text(), kKiB, 4 * kGiB);
       }},
      {"max_connections",
       [&](const ConfigNode& value) {
         config.max_connections = parse_integer(value.as_text(), 1, 1'000'000);
       }},
      {"tls", [&](const ConfigNode& value) { read_listener_tls(value, config); }},
      {"auth", [&](const ConfigNode& value) { read_users(value, config.users); }},
      {"allow_unauthenticated",
       [&](const ConfigNode& value) {
         config.allow_unauthenticated = parse_boolean(value.as_text());
       }},
      {"allow_flush",
       [&](const ConfigNode& value) { config.allow_flush = parse_boolean(value.as_text()); }},
      {"dns_servers",
       [&](const ConfigNode& value) { read_dns_servers(value, config.dns_servers); }},
      {"dns_refresh",
       [&](const ConfigNode& value) {
         config.dns_refresh = parse_duration(value.as_text(), 10ms, 1h);
       }},
      {"pools", [&](const ConfigNode& value) { read_pools(value, config.pools); }, kRequired},
      {"routes", [&](const ConfigNode& value) { read_routes(value, config); }},
  });

  const auto matches_every_key = [](const RouteConfig& route) { return route.prefix.empty(); };
  if (config.pools.size() == 1 && std::ranges::none_of(config.routes, matches_every_key)) {
    config.routes.push_back({.pool = config.pools.front().name});
  }
}

}  // namespace mcsidecar
