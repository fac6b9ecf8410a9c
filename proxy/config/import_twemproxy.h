// Converts one pool of a twemproxy file into a configuration with the same key placement. twemproxy
// selects a pool by the port that a client connects to, so each pool needs its own sidecar.
#pragma once

#include <expected>
#include <string>

#include "proxy/config/error_collector.h"

namespace mcsidecar {

struct ImportedConfig {
  std::string yaml;     // Passes `check`.
  ErrorLines warnings;  // The settings that have no equivalent.
};

// An empty `pool_name` selects the first memcached pool.
std::expected<ImportedConfig, ErrorLines> import_twemproxy(const std::string& path,
                                                           const std::string& pool_name);

}  // namespace mcsidecar
