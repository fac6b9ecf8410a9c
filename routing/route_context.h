// The constructor dependencies of every layer of one configured route.
#pragma once

#include "proxy/stats/route_counters.h"
#include "routing/generation_table.h"
#include "routing/worker_context.h"

namespace mcsidecar {

struct RouteContext {
  AsyncScope& scope;
  RouteId id;
  StateStore& state;  // This route's own. It survives a rebuild that leaves the route unchanged.
  RouteCounters& counters;
  GenerationTable& generations;
};

}  // namespace mcsidecar
