// Collects snapshots from the workers. Runs on the control thread. Regardless of the request rate,
// it takes at most 20 snapshots a second and polls the nodes' `stats` at most once in 5 s. Without
// requests it does no work.
#pragma once

#include "proxy/admin/snapshot.h"
#include "proxy/io/asio.h"

namespace mcsidecar {

// Runs `action` on the thread of worker `index`, after any action that was posted earlier.
using PostToWorker = std::function<void(size_t index, std::function<void(Engine&)> action)>;

class SnapshotCollector {
 public:
  using Handler = std::function<void(const Snapshot&)>;

  SnapshotCollector(const Executor& executor, size_t worker_count, PostToWorker post_to_worker)
      : executor_(executor),
        worker_count_(worker_count),
        post_to_worker_(std::move(post_to_worker)) {}

  // The snapshot is taken after this call. It omits the stats of a node that takes more than 500 ms
  // to reply. If 64 handlers are already queued, the oldest is discarded.
  void request_snapshot(Handler handler);
  // Calls `handler` once every worker's event loop has run an iteration.
  void ping_workers(const std::function<void()>& handler);

 private:
  enum class State : uint8_t { Idle, PollingNodes, TakingSnapshots, RateLimited };

  struct NodeStatsPoll {
    Instant start_time;
    std::map<std::string, std::optional<NodeStats>> replies;  // By node address.
    std::optional<size_t> request_count;  // Known once the worker has sent the requests.
  };

  void start_collection();
  void poll_node_stats();
  void on_poll_progress(const std::shared_ptr<NodeStatsPoll>& poll);
  void take_worker_snapshots();
  void finish_collection();

  Executor executor_;
  size_t worker_count_;
  PostToWorker post_to_worker_;
  asio::steady_timer timer_{executor_};   // The poll's timeout, or the rate limit's delay.
  std::vector<Handler> queued_handlers_;  // For the next collection.
  std::vector<Handler> active_handlers_;  // For the collection in progress.
  std::vector<Snapshot> worker_snapshots_;
  std::shared_ptr<NodeStatsPoll> latest_poll_;
  State state_ = State::Idle;
};

}  // namespace mcsidecar
