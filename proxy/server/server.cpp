#include "proxy/server/server.h"

#include <malloc.h>

#include <boost/asio/signal_set.hpp>
#include <list>
#include <thread>

#include "proxy/base/log.h"
#include "proxy/io/connection.h"
#include "proxy/io/event_loop.h"
#include "proxy/io/listener.h"
#include "proxy/server/admin_port.h"
#include "proxy/server/descriptor_limit.h"
#include "proxy/server/discovery.h"
#include "proxy/server/reloader.h"

namespace mcsidecar {

namespace {

// Short, because a pod's application container does not start until the sidecar has.
constexpr Duration kInitialDiscoveryTimeout = 2s;

class Server {
 public:
  Server(const Config& config, std::vector<SourceFile> files, Reloader::ConfigLoader load_config)
      : shared_state_(config.workers, std::chrono::system_clock::now()),
        reloader_(control_context_, shared_state_, std::move(files), std::move(load_config),
                  {.get_running_config = [this] { return compiled_config_; },
                   .apply_config = std::bind_front(&Server::apply_reloaded_config, this)}) {
    shared_state_.placement_cache.set_executor(
        [this](std::function<void()> job) { asio::post(control_context_, std::move(job)); });
    apply_config(config, nullptr);
    discovery_.wait_for_initial_results(kInitialDiscoveryTimeout);
    for (size_t index = 0; index < config.workers; ++index) {
      event_loops_.push_back(std::make_unique<EventLoop>(shared_state_, index, compiled_config_));
    }
    stop_signals_.async_wait([this](error_code, int) { stop_after_drain_delay(); });
    for (const Address& address : config.admin) admin_port_.listen(address);
    for (const Address& address : config.listen) listen(address, Requirement::Required);
    if (config.listen.empty()) {
      listen({"127.0.0.1", kMemcachedPort}, Requirement::Required);
      listen({"::1", kMemcachedPort}, Requirement::Optional);
    }
  }

  // The calling thread becomes the control thread.
  void run() {
    std::vector<std::jthread> threads;
    threads.reserve(event_loops_.size());
    for (const auto& loop : event_loops_) threads.emplace_back([&loop] { loop->run(); });
    control_context_.run();
  }

 private:
  enum class Requirement : uint8_t { Required, Optional };
  enum class ConfigChange : uint8_t { Loaded, NodesDiscovered };

  void apply_reloaded_config(Config config, const CompiledConfig& prebuilt) {
    apply_config(std::move(config), &prebuilt);
    configure_logging(loaded_config_.log);
  }

  void apply_config(Config config, const CompiledConfig* prebuilt) {
    discovery_.configure(config);
    loaded_config_ = std::move(config);
    publish_config(ConfigChange::Loaded, prebuilt);
  }

  // Compiles `loaded_config_` with the discovered nodes and sends it to every worker. Placement
  // tables are reused from `prebuilt`, which may be null.
  void publish_config(ConfigChange change, const CompiledConfig* prebuilt) {
    Config config = loaded_config_;
    discovery_.add_discovered_nodes(config, compiled_config_ ? &compiled_config_->config : nullptr);
    const size_t max_connections = compute_max_client_connections(config, raise_descriptor_limit());
    if (max_connections < config.max_connections) {
      config.max_connections = max_connections;
      if (change == ConfigChange::Loaded) {
        log(LogLevel::Info, "the nofile limit allows {} client connections", max_connections);
      }
    }
    compiled_config_ = std::make_shared<const CompiledConfig>(std::move(config), prebuilt);
    for (const auto& loop : event_loops_) {
      loop->post([&loop, compiled = compiled_config_] { loop->configure(compiled); });
    }
  }

  // The first worker accepts, so that with one worker a new client wakes only one thread.
  void listen(const Address& address, Requirement requirement) {
    const Executor executor = event_loops_.front()->executor();
    try {
      for (const Endpoint& endpoint : resolve_listen_endpoints(executor, address)) {
        listeners_.emplace_back(executor, endpoint, address.path,
                                std::bind_front(&Server::dispatch_connection, this, address));
      }
      log(LogLevel::Info, "listening on {}", address.text());
    } catch (const boost::system::system_error& error) {
      // Many pods have no IPv6. A port in use is still fatal: clients would reach another program.
      if (requirement == Requirement::Optional && error.code() != asio::error::address_in_use)
        return;
      throw std::runtime_error("cannot listen on " + address.text() + ": " +
                               error.code().message());
    }
  }

  // Runs on the first worker's thread.
  void dispatch_connection(const Address& listener, const Protocol& protocol, int descriptor) {
    const size_t index = round_robin_index_++ % event_loops_.size();
    EventLoop& loop = *event_loops_[index];
    if (index == 0) return Connection::accept(loop, listener, protocol, descriptor);
    loop.post([&loop, listener, protocol, descriptor] {
      Connection::accept(loop, listener, protocol, descriptor);
    });
  }

  void post_to_worker(size_t index, std::function<void(Engine&)> action) {
    EventLoop& loop = *event_loops_[index];
    loop.post([&loop, action = std::move(action)] { action(loop.engine()); });
  }

  // A second signal ends the delay immediately.
  void stop_after_drain_delay() {
    const Duration delay = loaded_config_.drain_delay;
    if (delay == 0s) return stop();
    log(LogLevel::Info, "serving for another {} ms before stopping", delay / 1ms);
    admin_port_.mark_not_ready();
    drain_timer_.expires_after(delay);
    drain_timer_.async_wait([this](error_code) { stop(); });
    stop_signals_.async_wait([this](error_code, int) { drain_timer_.cancel(); });
  }

  void stop() {
    log(LogLevel::Info, "stopping");
    stop_signals_.cancel();
    admin_port_.close();
    reloader_.stop();
    discovery_.stop();
    event_loops_.front()->post([this] {
      for (Listener& listener : listeners_) listener.close();
      for (const auto& loop : event_loops_) loop->post([&loop] { loop->stop(); });
    });
  }

  asio::io_context control_context_{1};
  asio::signal_set stop_signals_{control_context_, SIGTERM, SIGINT};
  asio::steady_timer drain_timer_{control_context_};
  SharedState shared_state_;
  AdminPort admin_port_{control_context_.get_executor(), shared_state_,
                        std::bind_front(&Server::post_to_worker, this)};
  Reloader reloader_;
  Discovery discovery_{control_context_.get_executor(), shared_state_, [this] {
                         publish_config(ConfigChange::NodesDiscovered, compiled_config_.get());
                       }};
  Config loaded_config_;  // Without the discovered nodes.
  std::shared_ptr<const CompiledConfig> compiled_config_;
  std::vector<std::unique_ptr<EventLoop>> event_loops_;
  std::list<Listener> listeners_;
  size_t round_robin_index_ = 0;
};

}  // namespace

void serve(const Config& config, std::vector<SourceFile> files,
           std::function<LoadResult()> load_config) {
  // With a fixed threshold, freeing a buffer of 128 KiB or more returns it to the operating system.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  std::signal(SIGPIPE, SIG_IGN);
  configure_logging(config.log);
  Server(config, std::move(files), std::move(load_config)).run();
}

}  // namespace mcsidecar
