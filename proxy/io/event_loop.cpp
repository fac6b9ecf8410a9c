#include "proxy/io/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <thread>

#include "proxy/base/log.h"
#include "proxy/io/pooled_handler.h"

namespace mcsidecar {

namespace {

// Kubernetes may send SIGTERM to a sidecar only 2 s before SIGKILL.
constexpr Duration kDrainTimeout = 1800ms;
// Long enough for one health probe, in case a node with pending invalidations has recovered.
constexpr Duration kInvalidationDrainTimeout = 1s;

constexpr Duration kMaxDispatchTime = 1ms;
// With at least 20 clients awaiting replies, iterations start at least 200 µs apart, to increase
// the number of requests per system call. The nodes have enough queued work to stay busy meanwhile.
constexpr size_t kBatchingClientThreshold = 20;
constexpr Duration kMinBatchingInterval = 200us;

uint64_t make_random_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

EventLoop::EventLoop(SharedState& shared_state, size_t worker_index,
                     std::shared_ptr<const CompiledConfig> compiled)
    : dns_cache_(executor(),
                 {.is_in_use = [this](const Address& node) { return engine_->has_node(node); },
                  .on_ip_removed =
                      [this, worker_index](const Address& node) {
                        on_node_ip_removed(node, worker_index == 0);
                      }}) {
  Connector& connector = *this;
  engine_ = std::make_unique<Engine>(shared_state, worker_index, connector, make_random_seed());
  update_clock();
  configure(std::move(compiled));
}

void EventLoop::configure(std::shared_ptr<const CompiledConfig> compiled) {
  dns_cache_.configure(compiled->config.dns_servers, compiled->config.dns_refresh);
  engine_->configure(std::move(compiled));
}

void EventLoop::on_node_ip_removed(const Address& address, bool should_log) {
  if (should_log) log(LogLevel::Info, "node {} has a new IP address", address.text());
  update_clock();
  engine_->reconnect(address);
}

// NOLINTNEXTLINE(bugprone-exception-escape): Asio throws here only if epoll itself is broken.
EventLoop::~EventLoop() {
  // A closed connection is deleted when its cancelled operations complete, in poll() below.
  engine_.reset();
  dns_cache_.cancel();
  wakeup_timer_.cancel();
  context_.restart();
  context_.poll();
}

void EventLoop::run() {
  const auto work_guard = asio::make_work_guard(context_);
  finish_iteration();
  while (context_.run_one() > 0) {
    const Instant start_time = std::chrono::steady_clock::now();
    const bool had_multiple_events = dispatch_ready_events(start_time + kMaxDispatchTime);
    finish_iteration();
    if (had_multiple_events && engine_->waiting_client_count() >= kBatchingClientThreshold) {
      std::this_thread::sleep_until(start_time + kMinBatchingInterval);
    }
  }
}

// Dispatches further ready events until `deadline`, and returns false if there were none. Under low
// load that poll is a redundant system call, so after `kPollPeriod` consecutive iterations with one
// event, only every `kPollPeriod`th iteration polls.
bool EventLoop::dispatch_ready_events(Instant deadline) {
  constexpr uint64_t kPollPeriod = 8;
  const bool should_poll =
      single_event_count_ < kPollPeriod || single_event_count_ % kPollPeriod == 0;
  ++single_event_count_;
  while (should_poll && context_.poll_one() > 0) {
    single_event_count_ = 0;
    if (std::chrono::steady_clock::now() >= deadline) break;
  }
  return single_event_count_ == 0;
}

void EventLoop::stop() {
  stop_request_time_ = now_;
  engine_->drain();
}

void EventLoop::post(std::function<void()> action) {
  asio::post(context_, [this, action = std::move(action)] {
    if (!engine_) return;
    update_clock();
    action();
  });
}

Transport& EventLoop::connect(const Address& address, TransportHandler& handler) {
  return Connection::connect(*this, address, handler);
}

void EventLoop::update_clock() {
  now_ = std::chrono::steady_clock::now();
  engine_->set_time(now_, std::chrono::system_clock::now());
}

void EventLoop::finish_iteration() {
  update_clock();
  engine_->run_pending_work();
  while (Connection* connection = scheduled_reads_.take_front()) connection->wait_readable();
  schedule_wakeup(engine_->next_deadline());
  if (!stop_request_time_) return;

  const Duration timeout = engine_->has_work_in_flight()          ? kDrainTimeout
                           : engine_->has_pending_invalidations() ? kInvalidationDrainTimeout
                                                                  : 0s;
  if (now_ < *stop_request_time_ + timeout) return schedule_wakeup(*stop_request_time_ + timeout);
  if (engine_->has_pending_invalidations()) {
    log(LogLevel::Warning, "stopping with writes undelivered: a node may return with old values");
  }
  context_.stop();
}

// Setting the timer is a system call, so an earlier expiry is kept and causes a spurious wakeup.
void EventLoop::schedule_wakeup(Instant time) {
  if (time >= wakeup_time_) return;
  wakeup_time_ = time;
  wakeup_timer_.expires_at(time);
  wakeup_timer_.async_wait(bind_memory_pool(handler_memory_, [this](error_code cancelled) {
    if (!cancelled) wakeup_time_ = kNever;
  }));
}

}  // namespace mcsidecar
