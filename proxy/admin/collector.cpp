#include "proxy/admin/collector.h"

namespace mcsidecar {

namespace {

constexpr Duration kMinCollectionInterval = 50ms;
constexpr Duration kMaxNodeStatsAge = 5s;
constexpr Duration kNodeStatsTimeout = 500ms;
constexpr size_t kMaxQueuedHandlers = 64;

}  // namespace

void SnapshotCollector::request_snapshot(Handler handler) {
  if (queued_handlers_.size() == kMaxQueuedHandlers)
    queued_handlers_.erase(queued_handlers_.begin());
  queued_handlers_.push_back(std::move(handler));
  if (state_ == State::Idle) start_collection();
}

void SnapshotCollector::ping_workers(const std::function<void()>& handler) {
  const auto remaining_count = std::make_shared<size_t>(worker_count_);
  for (size_t index = 0; index < worker_count_; ++index) {
    post_to_worker_(index, [executor = executor_, remaining_count, handler](Engine&) {
      asio::post(executor, [remaining_count, handler] {
        if (--*remaining_count == 0) handler();
      });
    });
  }
}

void SnapshotCollector::start_collection() {
  const Instant now = std::chrono::steady_clock::now();
  if (latest_poll_ && now < latest_poll_->start_time + kMaxNodeStatsAge) {
    return take_worker_snapshots();
  }
  state_ = State::PollingNodes;
  latest_poll_ = std::make_shared<NodeStatsPoll>(NodeStatsPoll{.start_time = now});
  timer_.expires_after(kNodeStatsTimeout);
  timer_.async_wait([this](error_code) { take_worker_snapshots(); });
  poll_node_stats();
}

void SnapshotCollector::poll_node_stats() {
  post_to_worker_(0, [this, executor = executor_, poll = latest_poll_](Engine& engine) {
    const size_t request_count =
        request_node_stats(engine, [this, executor, poll](const std::string& address, auto stats) {
          asio::post(executor, [this, poll, address, stats] {
            poll->replies[address] = stats;
            on_poll_progress(poll);
          });
        });
    asio::post(executor, [this, poll, request_count] {
      poll->request_count = request_count;
      on_poll_progress(poll);
    });
  });
}

// Cancelling the timer runs its handler, which continues the collection.
void SnapshotCollector::on_poll_progress(const std::shared_ptr<NodeStatsPoll>& poll) {
  const bool is_complete = poll->replies.size() == poll->request_count;
  if (state_ == State::PollingNodes && poll == latest_poll_ && is_complete) timer_.cancel();
}

// New configurations are also posted from this thread, so all the snapshots have the same one.
void SnapshotCollector::take_worker_snapshots() {
  state_ = State::TakingSnapshots;
  active_handlers_.swap(queued_handlers_);
  for (size_t index = 0; index < worker_count_; ++index) {
    post_to_worker_(index, [this, executor = executor_](Engine& engine) {
      asio::post(executor, [this, snapshot = take_snapshot(engine)]() mutable {
        worker_snapshots_.push_back(std::move(snapshot));
        if (worker_snapshots_.size() == worker_count_) finish_collection();
      });
    });
  }
}

void SnapshotCollector::finish_collection() {
  Snapshot& total = worker_snapshots_.front();
  for (size_t index = 1; index < worker_count_; ++index) total.add(worker_snapshots_[index]);
  for (size_t pool_index = 0; pool_index < total.pools.size(); ++pool_index) {
    const std::vector<NodeOptions>& nodes = total.compiled_config->config.pools[pool_index].nodes;
    for (size_t index = 0; index < nodes.size(); ++index) {
      NodeSnapshot& node = total.pools[pool_index].nodes[index];
      const auto reply = latest_poll_->replies.find(nodes[index].address.text());
      if (reply != latest_poll_->replies.end() && node.is_up) node.stats = reply->second;
    }
  }
  for (const Handler& handler : active_handlers_) handler(total);
  active_handlers_.clear();
  worker_snapshots_.clear();
  state_ = State::RateLimited;
  timer_.expires_after(kMinCollectionInterval);
  timer_.async_wait([this](error_code) {
    state_ = State::Idle;
    if (!queued_handlers_.empty()) start_collection();
  });
}

}  // namespace mcsidecar
