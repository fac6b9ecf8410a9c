// What one worker's sessions and upstreams share, in addition to the WorkerContext that routes see.
#pragma once

#include <array>
#include <memory>

#include "proxy/stats/hot_key_tracker.h"
#include "proxy/worker/shared_state.h"
#include "proxy/worker/transport.h"
#include "routing/worker_context.h"

namespace mcsidecar {

class RouteTable;

// An object that writes to a socket. It does so at the end of an event loop iteration, so that one
// system call covers all of the iteration's work.
class Flushable : public ListHook<Flushable> {
 public:
  virtual void flush() = 0;

 protected:
  ~Flushable() = default;
};

struct EngineContext {
  static constexpr size_t kScratchSize = size_t{256} << 10;
  // On AMD Zen 3, the kernel copies three times as slowly to the alignment that malloc gives.
  struct alignas(4096) Scratch : std::array<char, kScratchSize> {};

  WorkerContext& worker;
  SharedState& shared;
  ClientCounters& counters;
  Connector& connector;
  RouteTable* route_table = nullptr;  // The current one.
  size_t waiting_client_count = 0;    // Clients with a command that is not answered yet.
  size_t running_entry_count = 0;     // Keys that clients have submitted to routes.
  IntrusiveList<Flushable> sessions_to_flush = {};
  IntrusiveList<Flushable> nodes_to_flush = {};
  std::unique_ptr<HotKeyTracker> hot_keys = std::make_unique<HotKeyTracker>();
  std::unique_ptr<Scratch> read_scratch = std::make_unique_for_overwrite<Scratch>();
};

}  // namespace mcsidecar
