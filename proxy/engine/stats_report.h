// The STAT lines of each `stats` subcommand. `replies` are the nodes' replies to that subcommand.
#pragma once

#include <span>
#include <string>

#include "proxy/worker/route_table.h"
#include "proxy/worker/shared_state.h"

namespace mcsidecar {

std::string format_general_stats(const RouteTable& table, const SharedState& shared, WallTime now,
                                 std::span<const Reply> replies);
std::string format_settings(const Config& config, const SharedState& shared,
                            std::span<const Reply> replies);
std::string format_node_states(const RouteTable& table);
// For `stats items`, `stats slabs` and `stats sizes`.
std::string merge_slab_stats(std::span<const Reply> replies);
// For `stats cachedump`. As for one node, the result has at most 2 MiB.
std::string concatenate_dumps(std::span<const Reply> replies);

}  // namespace mcsidecar
