// Builds a RouteTable from a configuration. It is the only code outside patterns/ that names a
// specific pattern.
#pragma once

#include <functional>

#include "proxy/cluster/membership_coordinator.h"
#include "proxy/worker/route_table.h"
#include "proxy/worker/shared_state.h"

namespace mcsidecar {

class RouteBuilder {
 public:
  using NodeFactory = std::function<std::shared_ptr<Node>(const PoolOptions&, const NodeOptions&)>;

  // A pool without a coordinator uses its configured members.
  RouteBuilder(WorkerContext& worker, SharedState& shared,
               const MembershipCoordinators& coordinators, NodeFactory node_factory)
      : worker_(worker),
        shared_(shared),
        coordinators_(coordinators),
        node_factory_(std::move(node_factory)) {}

  // If there is a `previous` table, a route with the same prefix keeps its counters, and one that
  // is unchanged keeps its patterns' state too.
  std::unique_ptr<RouteTable> build(std::shared_ptr<const CompiledConfig> compiled_config,
                                    const RouteTable* previous);

 private:
  void add_pools(RouteTable& table, const RouteTable* previous);
  void add_layers(RouteTable& table, RouteEntry& route, bool has_new_nodes);
  std::vector<std::shared_ptr<Node>> make_nodes(const PoolOptions& pool);
  Pool& find_active_pool(RouteTable& table, const std::string& name) const;
  const MembershipCoordinator* find_coordinator(const std::string& pool) const;

  WorkerContext& worker_;
  SharedState& shared_;
  const MembershipCoordinators& coordinators_;
  NodeFactory node_factory_;
};

// Call it when the last write through `old_table` has completed. It invalidates every worker's
// near caches if such a write could have bypassed one that `current_table` has.
void invalidate_bypassed_caches(const RouteTable& old_table, const RouteTable& current_table,
                                GenerationTable& generations);

}  // namespace mcsidecar
