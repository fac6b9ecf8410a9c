// The readers of the file's sections. Each has one table of settings. To add a setting, add a field
// to the section's struct, a row to its table, and entries in conf/schema.json and
// docs/configuration.md. A rule that relates several settings belongs in validation.cpp.
//
// After an error, a reader leaves the values that it could read, so that validate_config() can
// report further errors in the same run. An element of a list keeps its index even if it is
// invalid.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "proxy/config/config.h"
#include "proxy/config/config_node.h"
#include "proxy/config/limits.h"

namespace mcsidecar {

// top_level.cpp, pools.cpp and routes.cpp
void read_top_level(const ConfigNode& section, Config& config);
void read_pools(const ConfigNode& section, std::vector<PoolOptions>& pools);
void read_routes(const ConfigNode& section, Config& config);

// membership.cpp
void read_discover(const ConfigNode& section, PoolOptions& pool);
void read_handover(const ConfigNode& section, PoolOptions& pool);
void read_dns_servers(const ConfigNode& section, std::vector<Address>& servers);

// placement.cpp
void read_placement(const ConfigNode& section, PlacementOptions& options);
KeyHash read_key_hash(const ConfigNode& value);
std::string read_hash_tag(const ConfigNode& value);

// patterns.cpp. Each returns nothing for `off`.
std::optional<JitterOptions> read_ttl_jitter(const ConfigNode& section);
std::optional<StampedeOptions> read_stampede(const ConfigNode& section);
std::optional<NearCacheOptions> read_near_cache(const ConfigNode& section);
std::optional<NamespaceOptions> read_namespace(const ConfigNode& section);
std::optional<CompressOptions> read_compress(const ConfigNode& section);
std::optional<SplitOptions> read_split(const ConfigNode& section);
std::optional<EncryptOptions> read_encrypt(const ConfigNode& section);

// security.cpp
// Reuses the TLS context of any pool in `earlier_pools` that has the same settings.
std::optional<TlsConfig> read_node_tls(const ConfigNode& section,
                                       std::span<const PoolOptions> earlier_pools);
void read_node_auth(const ConfigNode& section, NodeSecurityOptions& security);
void read_listener_tls(const ConfigNode& section, Config& config);
void read_users(const ConfigNode& section, std::vector<Credentials>& users);

}  // namespace mcsidecar
