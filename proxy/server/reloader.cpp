#include "proxy/server/reloader.h"

#include "proxy/base/format.h"
#include "proxy/base/log.h"

namespace mcsidecar {

namespace {

constexpr Duration kPollInterval = 500ms;

// Only the configuration file's hash is published. The other files contain secrets, which a hash
// would help to guess.
uint64_t get_config_hash(const std::vector<SourceFile>& files) {
  return files.empty() ? 0 : files.front().hash;
}

// Builds the placement tables of `config`, assuming that each discovered pool keeps its nodes.
std::shared_ptr<const CompiledConfig> prebuild_config(Config config,
                                                      const CompiledConfig& running) {
  const std::vector<PoolOptions>& running_pools = running.config.pools;
  for (PoolOptions& pool : config.pools) {
    const auto running_pool = std::ranges::find(running_pools, pool.name, &PoolOptions::name);
    if (pool.discover && running_pool != running_pools.end()) pool.nodes = running_pool->nodes;
  }
  return std::make_shared<const CompiledConfig>(std::move(config), &running);
}

}  // namespace

Reloader::Reloader(asio::io_context& context, SharedState& shared_state,
                   std::vector<SourceFile> files, ConfigLoader load_config, Callbacks callbacks)
    : shared_state_(shared_state),
      load_config_(std::move(load_config)),
      callbacks_(std::move(callbacks)),
      sighup_(context, SIGHUP),
      poll_timer_(context),
      loaded_files_(std::move(files)),
      status_{.time = shared_state.started, .content_hash = get_config_hash(loaded_files_)} {
  shared_state_.set_reload_status(status_);
  wait_for_signal();
  if (status_.content_hash != 0) schedule_poll();
}

void Reloader::stop() {
  state_ = State::Stopped;
  sighup_.cancel();
  poll_timer_.cancel();
}

void Reloader::wait_for_signal() {
  sighup_.async_wait([this](error_code, int) {
    if (state_ == State::Stopped) return;
    if (status_.content_hash == 0) {
      log(LogLevel::Info, "SIGHUP: there is no configuration file to reload");
    } else if (state_ == State::Idle) {
      start_reload();
    } else {
      state_ = State::LoadingWithReloadQueued;
    }
    wait_for_signal();
  });
}

void Reloader::schedule_poll() {
  poll_timer_.expires_after(kPollInterval);
  poll_timer_.async_wait([this](error_code) {
    if (state_ == State::Stopped) return;
    if (state_ == State::Idle) poll_files();
    schedule_poll();
  });
}

// A partly written file is often valid, so a change is loaded only after two equal polls.
void Reloader::poll_files() {
  std::vector<SourceFile> files;
  files.reserve(loaded_files_.size());
  for (const SourceFile& file : loaded_files_) files.push_back(hash_file(file.path));
  const bool is_stable = std::exchange(polled_files_, files) == files;
  if (is_stable && files != loaded_files_) start_reload();
}

void Reloader::start_reload() {
  state_ = State::Loading;
  try {
    loader_thread_ =
        std::jthread([this, executor = poll_timer_.get_executor(),
                      running = callbacks_.get_running_config(), files = loaded_files_] {
          asio::post(executor,
                     [this, attempt = prepare_reload(load_config_, *running, files)]() mutable {
                       finish_reload(std::move(attempt));
                     });
        });
  } catch (const std::system_error& error) {
    // `loaded_files_` is unchanged, so the next poll retries a changed file.
    finish_reload({loaded_files_, std::unexpected(ErrorLines{format_string(
                                      "cannot start a thread: {}", error.code().message())})});
  }
}

// Runs on the temporary thread.
Reloader::ReloadAttempt Reloader::prepare_reload(const ConfigLoader& load_config,
                                                 const CompiledConfig& running,
                                                 std::vector<SourceFile> previous_files) {
  ReloadAttempt attempt{.files = std::move(previous_files)};
  try {
    LoadResult loaded = load_config();
    attempt.files = std::move(loaded.files);
    attempt.result =
        std::move(loaded.config)
            .and_then(std::bind_front(make_effective_config, std::cref(running.config)))
            .transform([&](EffectiveConfig effective) {
              auto prebuilt = prebuild_config(effective.config, running);
              return PreparedConfig{std::move(effective), std::move(prebuilt)};
            });
  } catch (const std::exception& error) {
    attempt.result = std::unexpected(ErrorLines{error.what()});
  }
  return attempt;
}

void Reloader::finish_reload(ReloadAttempt attempt) {
  if (state_ == State::Stopped) return;
  if (loader_thread_.joinable()) loader_thread_.join();
  const bool is_repeated_failure =
      std::exchange(loaded_files_, attempt.files) == attempt.files && !status_.ok();
  try {
    if (attempt.result) apply_config(std::move(*attempt.result));
  } catch (const std::exception& error) {
    attempt.result = std::unexpected(ErrorLines{error.what()});
  }
  if (!attempt.result) {
    ++status_.failures;
    status_.error = join_strings(attempt.result.error(), "\n");
    for (const std::string& line : attempt.result.error()) {
      if (is_repeated_failure) break;
      log(LogLevel::Error, "reload refused, still serving the previous configuration: {}", line);
    }
  }
  status_.time = std::chrono::system_clock::now();
  shared_state_.set_reload_status(status_);
  if (std::exchange(state_, State::Idle) == State::LoadingWithReloadQueued) start_reload();
}

void Reloader::apply_config(PreparedConfig prepared) {
  callbacks_.apply_config(std::move(prepared.effective.config), *prepared.prebuilt);
  status_.needs_restart = std::move(prepared.effective.needs_restart);
  status_.error.clear();
  status_.content_hash = get_config_hash(loaded_files_);
  ++status_.successes;
  log(LogLevel::Info, "reloaded {} (hash {:016x})", loaded_files_.front().path,
      status_.content_hash);
  for (const std::string& setting : status_.needs_restart) {
    log(LogLevel::Warning, "the change to `{}` needs a restart", setting);
  }
}

}  // namespace mcsidecar
