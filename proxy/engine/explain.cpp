#include "proxy/engine/explain.h"

#include <stdexcept>

#include "proxy/base/format.h"
#include "proxy/engine/route_builder.h"
#include "routing/null_node.h"

namespace mcsidecar {

std::string explain(const Config& config, std::string_view key) {
  if (key.empty() || key.size() > kMaxKeySize) {
    throw std::invalid_argument(
        format_string("a key has 1 to {} bytes, and this one has {}", kMaxKeySize, key.size()));
  }
  WorkerContext worker(config.memory_limit, 0);
  SharedState shared(1, {});
  const MembershipCoordinators no_coordinators;
  RouteBuilder builder(
      worker, shared, no_coordinators,
      [&](const PoolOptions&, const NodeOptions&) { return std::make_shared<NullNode>(worker); });
  const auto table = builder.build(std::make_shared<CompiledConfig>(config), nullptr);
  const RouteEntry* route = table->find_route(key);
  if (route == nullptr) {
    throw std::invalid_argument(
        format_string(R"(no route matches "{}"; one with prefix "" would take all other keys)",
                      escape_bytes(key)));
  }

  RouteTrace trace;
  route->chain.top().describe(HashedKey(key), trace);
  trace.patterns.emplace_back("coalescing");
  std::string text = format_string(
      "key:      {}\nroute:    prefix \"{}\"\npool:     {}\npatterns: {}\n", escape_bytes(key),
      escape_bytes(route->config.prefix), route->config.pool, join_strings(trace.patterns, ", "));
  for (size_t index = 0; index < trace.replicas.size(); ++index) {
    text += format_string("copy {}:   node {}  key {}\n", index, trace.replicas[index].node,
                          trace.replicas[index].key);
  }
  return text;
}

}  // namespace mcsidecar
