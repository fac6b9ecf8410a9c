// Computes the configuration that a reload puts into effect.
#pragma once

#include <expected>
#include <string>
#include <vector>

#include "proxy/config/config.h"
#include "proxy/config/error_collector.h"

namespace mcsidecar {

struct EffectiveConfig {
  Config config;
  std::vector<std::string> needs_restart;  // The settings that keep their running values.
};

// Returns `loaded` with the running values of the settings that only a restart can change:
// `listen`, `admin` and `workers`. Fails if that combination is invalid, even though `loaded` is
// valid.
std::expected<EffectiveConfig, ErrorLines> make_effective_config(const Config& running,
                                                                 Config loaded);

}  // namespace mcsidecar
