// Fuzzes the configuration loader.
#include <algorithm>

#include "proxy/config/effective_config.h"
#include "proxy/config/loader.h"
#include "proxy/config/local_address.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {

namespace {

void check_error_format(std::string_view error, std::string_view text) {
  require_property(error.starts_with("f:") && error.contains(": "), "an error has a position");
  require_property(error.size() < 2000, "an error is short");
  require_property(std::ranges::none_of(error, [](unsigned char byte) { return byte < ' '; }),
                   "an error is one line, without control characters");
  error.remove_prefix(2);
  const auto line = parse_number<size_t>(error.substr(0, error.find(':')));
  require_property(line && *line >= 1 && *line <= text.size() + 1,
                   "an error's line is in the file");
}

void check_config_is_usable(const Config& config) {
  require_property(config.workers > 0 && !config.pools.empty(),
                   "there is at least one worker and one pool");
  for (const PoolOptions& pool : config.pools) {
    require_property(pool.timeout > 0s && pool.nodes.size() <= kMaxNodes,
                     "a pool is within its limits");
  }
  for (const RouteConfig& route : config.routes) {
    require_property(route.copies >= 1 && route.copies <= kMaxReplicaCount,
                     "copies are within their limits");
  }
  require_property(!check_for_proxy_loop(config) || make_effective_config(config, config),
                   "reloading the running configuration succeeds");
  EngineHarness harness(std::make_shared<const CompiledConfig>(config));
  for (const RouteConfig& route : config.routes) {
    const RouteEntry* entry = harness.engine.route_table().find_route(route.prefix);
    require_property(entry != nullptr && entry->config.pool == route.pool,
                     "every route can be reached");
  }
}

}  // namespace

void fuzz_input(std::string_view input) {
  // Settings such as key_files would make the loader open arbitrary paths.
  if (input.contains("file")) return;
  const ConfigResult config = parse_config(std::string(input), "f");
  if (config) return check_config_is_usable(*config);
  require_property(!config.error().empty(), "a rejected file has at least one error");
  for (const std::string& error : config.error()) check_error_format(error, input);
}

}  // namespace mcsidecar
