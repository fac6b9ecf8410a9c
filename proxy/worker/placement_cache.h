// Builds the placements that workers need for members that they learn from a membership record.
// A build takes tens of milliseconds, so it runs on the executor, once for all workers.
// Thread-safe.
#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "routing/placement/placement.h"

namespace mcsidecar {

class PlacementCache {
 public:
  using Result = std::shared_future<std::shared_ptr<const Placement>>;
  using Executor = std::function<void(std::function<void()>)>;

  // Call it before the workers start. Without an executor, a build runs inside request_placement().
  void set_executor(Executor executor) { executor_ = std::move(executor); }

  // Starts a build unless one for the same nodes is cached. A worker must poll the result, and
  // never block on it.
  Result request_placement(const PoolOptions& pool);

 private:
  struct Entry {
    std::vector<NodeOptions> nodes;
    PlacementOptions options;
    Result result;
  };

  Executor executor_ = [](const std::function<void()>& job) { job(); };
  std::mutex mutex_;
  std::vector<Entry> entries_;  // Oldest first.
};

}  // namespace mcsidecar
