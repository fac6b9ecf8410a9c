// Formats /metrics in the Prometheus text format. Label values come from the configuration, never
// from a key.
#pragma once

#include "proxy/admin/snapshot.h"

namespace mcsidecar {

std::string format_metrics(const Snapshot& snapshot, const SharedState& shared_state);

}  // namespace mcsidecar
