// One worker's event loop: runs one Engine on one Asio context. Each iteration dispatches the ready
// socket events, and then calls Engine::run_pending_work(), which writes to the sockets.
//
// Only post() may be called from another thread.
#pragma once

#include <functional>
#include <optional>

#include "proxy/engine/engine.h"
#include "proxy/io/asio.h"
#include "proxy/io/connection.h"
#include "proxy/io/dns_cache.h"

namespace mcsidecar {

class EventLoop final : private Connector {
 public:
  EventLoop(SharedState& shared_state, size_t worker_index,
            std::shared_ptr<const CompiledConfig> compiled);
  ~EventLoop();

  void configure(std::shared_ptr<const CompiledConfig> compiled);
  // Returns after stop(), once the work in flight has finished or timed out.
  void run();
  void stop();
  // Runs `action` on the worker's thread, during an iteration.
  void post(std::function<void()> action);

  // Each event handler calls this before it calls the engine.
  void update_clock();
  // Calls Connection::wait_readable() at the end of the iteration. That is a system call, which
  // would otherwise delay the iteration's writes.
  void schedule_read(Connection& connection) { scheduled_reads_.push_back(connection); }

  Engine& engine() { return *engine_; }
  DnsCache& dns_cache() { return dns_cache_; }
  MemoryPool& handler_memory() { return handler_memory_; }
  Executor executor() { return context_.get_executor(); }

 private:
  Transport& connect(const Address& address, TransportHandler& handler) override;
  void on_node_ip_removed(const Address& address, bool should_log);
  bool dispatch_ready_events(Instant deadline);
  void finish_iteration();
  void schedule_wakeup(Instant time);

  MemoryPool handler_memory_{SIZE_MAX};  // Must outlive `context_`, whose handlers it allocates.
  asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};  // Locks only for post().
  DnsCache dns_cache_;
  asio::steady_timer wakeup_timer_{context_};
  std::unique_ptr<Engine> engine_;
  IntrusiveList<Connection> scheduled_reads_;
  Instant now_;
  Instant wakeup_time_ = kNever;
  std::optional<Instant> stop_request_time_;
  uint64_t single_event_count_ = 0;  // Consecutive iterations that had only one event.
};

}  // namespace mcsidecar
