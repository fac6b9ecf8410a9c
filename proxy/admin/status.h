// The status page and /status.json. The JSON has cumulative counters; the page computes the rates.
#pragma once

#include "proxy/admin/snapshot.h"

namespace mcsidecar {

// The files in page/, combined into one HTML document.
extern const std::string_view kStatusPage;

class StatusFormatter {
 public:
  std::string format_json(const Snapshot& snapshot, const SharedState& shared_state);

 private:
  void update_key_shares(const std::shared_ptr<const CompiledConfig>& compiled);

  // The fraction of keys on each node of each pool, cached for one configuration.
  std::vector<std::vector<double>> key_shares_;
  std::weak_ptr<const CompiledConfig> key_shares_config_;
};

}  // namespace mcsidecar
