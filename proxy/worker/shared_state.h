// The state that workers share with each other and with the control thread. Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proxy/base/hash.h"
#include "proxy/base/time.h"
#include "proxy/stats/client_counters.h"
#include "proxy/worker/placement_cache.h"
#include "proxy/worker/reload_status.h"
#include "routing/generation_table.h"

namespace mcsidecar {

// The state of one node that applies to every worker.
class SharedNodeState {
 public:
  // The number of workers with pending invalidations for the node. Reads require this to be 0.
  std::atomic<int> pending_invalidator_count = 0;
  std::atomic<int> down_worker_count = 0;
  // The hash of the last logged TLS or authentication error.
  std::atomic<uint64_t> last_security_error = 0;

  // An item with a lower CAS value may have missed a write.
  uint64_t watermark() const { return watermark_.load(std::memory_order_relaxed); }
  // A new `incarnation_id` replaces the watermark, because a restart resets the node's CAS counter.
  void raise_watermark(uint64_t incarnation_id, uint64_t cas);

 private:
  std::mutex mutex_;
  uint64_t incarnation_id_ = 0;
  std::atomic<uint64_t> watermark_ = 0;
};

struct DiscoveryStatus {
  bool is_ok = false;  // The latest query succeeded.
  uint64_t failures = 0;
  uint64_t changes = 0;
  uint64_t missing_count = 0;  // Members absent from the latest result but not removed yet.
};
using DiscoveryStatuses = std::map<std::string, DiscoveryStatus>;  // By pool.

class SharedState {
 public:
  SharedState(size_t worker_count, WallTime start) : started(start), counters_(worker_count) {}

  size_t workers() const { return counters_.size(); }
  ClientCounters& counters(size_t worker_index) { return counters_.at(worker_index); }

  ClientTotals get_totals() const;
  // The totals since the last `stats reset`, which `stats` reports.
  ClientTotals get_totals_since_reset() const;
  void reset_totals();

  std::shared_ptr<SharedNodeState> get_node_state(const std::string& address);

  ReloadStatus reload_status() const;
  void set_reload_status(ReloadStatus status);
  DiscoveryStatuses discovery() const;
  void set_discovery(DiscoveryStatuses statuses);

  const WallTime started;
  std::atomic<size_t> connections = 0;
  GenerationTable generations;
  PlacementCache placement_cache;

 private:
  std::vector<ClientCounters> counters_;
  mutable std::mutex mutex_;
  ClientTotals totals_at_reset_{};
  ReloadStatus reload_status_;
  DiscoveryStatuses discovery_;
  std::map<std::string, std::weak_ptr<SharedNodeState>> nodes_;
};

}  // namespace mcsidecar
