// A validated configuration with its placements, which are slow to build. The control thread builds
// it once, and the workers share it.
#pragma once

#include <memory>
#include <vector>

#include "proxy/config/config.h"
#include "routing/placement/placement.h"

namespace mcsidecar {

struct CompiledConfig {
  // A pool that has not changed since `previous` shares its placement.
  explicit CompiledConfig(Config validated_config, const CompiledConfig* previous = nullptr);

  Config config;
  std::vector<std::shared_ptr<const Placement>> placements;  // One for each pool.
};

}  // namespace mcsidecar
