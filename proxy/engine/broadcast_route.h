// The route for the commands that apply to every node: flush_all and stats.
//
// flush_all fails unless every node executed it. In stats, the traffic and connection figures are
// this sidecar's own, and the storage figures are totals over the nodes that answer.
#pragma once

#include <vector>

#include "proxy/worker/route_table.h"
#include "proxy/worker/shared_state.h"

namespace mcsidecar {

class BroadcastRoute final : public Route {
 public:
  BroadcastRoute(RouteTable& table, SharedState& shared)
      : table_(table), worker_(table.scope().worker), shared_(shared) {}

  void submit(Call& call) override;
  Ordering get_ordering(const Call&) const override { return Ordering::Barrier; }
  void describe(const HashedKey&, RouteTrace&) const override {}

  AsyncScope& scope() const { return table_.scope(); }

 private:
  Task<> execute_flush(Call& call);
  Task<> execute_stats(Call& call);
  // Sends the request once to each address, in any pool or epoch.
  Task<std::vector<Reply>> broadcast(const Request& request, std::string argument);

  RouteTable& table_;
  WorkerContext& worker_;
  SharedState& shared_;
};

}  // namespace mcsidecar
