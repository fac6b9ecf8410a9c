// Reloads the configuration on SIGHUP, and when a file that the loader read has changed and then
// stayed unchanged for 500 ms. A rejected configuration is logged once and changes nothing.
//
// Its methods and callbacks run on the control thread. Loading, validation and building the
// placement tables can take seconds, so they run on a temporary thread and never delay /live.
#pragma once

#include <functional>
#include <thread>

#include "proxy/config/effective_config.h"
#include "proxy/config/loader.h"
#include "proxy/io/asio.h"
#include "proxy/worker/compiled_config.h"
#include "proxy/worker/shared_state.h"

#include <boost/asio/signal_set.hpp>

namespace mcsidecar {

class Reloader {
 public:
  // Called on the temporary thread.
  using ConfigLoader = std::function<LoadResult()>;
  struct Callbacks {
    std::function<std::shared_ptr<const CompiledConfig>()> get_running_config;
    // Puts `config` into effect. `prebuilt` has its placement tables, for reuse.
    std::function<void(Config config, const CompiledConfig& prebuilt)> apply_config;
  };

  // `files` are those that the running configuration was loaded from.
  Reloader(asio::io_context& context, SharedState& shared_state, std::vector<SourceFile> files,
           ConfigLoader load_config, Callbacks callbacks);

  void stop();

 private:
  enum class State : uint8_t { Idle, Loading, LoadingWithReloadQueued, Stopped };

  struct PreparedConfig {
    EffectiveConfig effective;
    std::shared_ptr<const CompiledConfig> prebuilt;
  };
  struct ReloadAttempt {
    std::vector<SourceFile> files;
    std::expected<PreparedConfig, ErrorLines> result;
  };

  void wait_for_signal();
  void schedule_poll();
  void poll_files();
  void start_reload();
  static ReloadAttempt prepare_reload(const ConfigLoader& load_config,
                                      const CompiledConfig& running,
                                      std::vector<SourceFile> previous_files);
  void finish_reload(ReloadAttempt attempt);
  void apply_config(PreparedConfig prepared);

  SharedState& shared_state_;
  ConfigLoader load_config_;
  Callbacks callbacks_;
  asio::signal_set sighup_;
  asio::steady_timer poll_timer_;
  std::vector<SourceFile> loaded_files_;  // As of the latest attempt, successful or not.
  std::vector<SourceFile> polled_files_;  // As of the latest poll.
  ReloadStatus status_;
  State state_ = State::Idle;
  std::jthread
      loader_thread_;  // Last, so that it is joined before the other members are destroyed.
};

}  // namespace mcsidecar
