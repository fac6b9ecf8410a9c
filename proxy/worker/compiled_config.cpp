#include "proxy/worker/compiled_config.h"

#include <algorithm>

namespace mcsidecar {

namespace {

std::shared_ptr<const Placement> get_or_build_placement(const PoolOptions& pool,
                                                        const CompiledConfig* previous) {
  for (size_t index = 0; previous != nullptr && index < previous->placements.size(); ++index) {
    const PoolOptions& old = previous->config.pools[index];
    if (old.nodes == pool.nodes && old.placement == pool.placement) {
      return previous->placements[index];
    }
  }
  return make_placement(pool);
}

}  // namespace

CompiledConfig::CompiledConfig(Config validated_config, const CompiledConfig* previous)
    : config(std::move(validated_config)) {
  placements.reserve(config.pools.size());
  for (const PoolOptions& pool : config.pools)
    placements.push_back(get_or_build_placement(pool, previous));
}

}  // namespace mcsidecar
