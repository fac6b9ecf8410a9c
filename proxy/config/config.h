// A validated configuration, as plain data. The member initializers are the documented defaults.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "patterns/options.h"
#include "proxy/base/address.h"
#include "proxy/base/log.h"
#include "routing/pool_options.h"

namespace mcsidecar {

enum class OnError : uint8_t { Default, Miss, Error };

struct RouteConfig {
  std::string prefix;
  std::string pool;  // The name of one of Config::pools.
  unsigned copies = 1;
  OnError on_error = OnError::Default;
  std::optional<JitterOptions> ttl_jitter;
  std::optional<StampedeOptions> stampede = StampedeOptions{};
  std::optional<NearCacheOptions> near_cache;
  std::optional<NamespaceOptions> name_space;
  bool has_namespace_off = false;  // An explicit `namespace: off`, which validation distinguishes.
  ValueOptions values;

  bool operator==(const RouteConfig&) const = default;
};

struct Config {
  std::vector<Address> listen;  // Empty means port 11211 on 127.0.0.1 and, if it exists, ::1.
  std::vector<Address> admin;
  bool show_keys = false;  // Shows hot keys unmasked on the status page.
  LogOptions log;
  Duration drain_delay = 0s;
  unsigned workers = 1;
  std::string zone;
  size_t memory_limit = size_t{64} << 20;  // Divided equally among the workers.
  size_t journal_size = size_t{8} << 20;   // For pending invalidations; also divided equally.
  size_t max_connections = 20000;
  std::vector<Address> dns_servers;  // Empty means those in /etc/resolv.conf.
  Duration dns_refresh = 10s;
  std::vector<PoolOptions> pools;
  std::vector<RouteConfig> routes;  // With one pool, there is always a route for the prefix "".

  std::optional<TlsConfig> tls;  // For every listener except those in `without_tls`.
  std::vector<Address> without_tls;
  std::vector<Credentials> users;  // If not empty, clients must authenticate.
  bool allow_unauthenticated = false;
  bool allow_flush = true;

  // The TLS configuration of `listener`, or null if it accepts plain connections.
  const TlsConfig* find_listener_tls(const Address& listener) const {
    return tls && std::ranges::count(without_tls, listener) == 0 ? &*tls : nullptr;
  }
};

}  // namespace mcsidecar
