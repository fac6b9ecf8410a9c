// Drives one worker's real Engine, as EventLoop does in production. Records the worker's peak
// memory, and the intervals in which it had each node marked down.
#pragma once

#include <memory>

#include "proxy/worker/transport.h"
#include "tests/sim/scenario.h"

namespace mcsidecar {
class Engine;
class SharedState;
}  // namespace mcsidecar

namespace mcsidecar::sim {

class Socket;

class SimulatedWorker final : private Connector {
 public:
  struct Outage {
    size_t node;
    Time start;
    Time end = kForever;
  };

  SimulatedWorker(Simulation& simulation, size_t sidecar_index, size_t worker_index);
  ~SimulatedWorker();

  // `first_worker` creates the sidecar's SharedState, so it must start before the other workers.
  void start(const SimulatedWorker& first_worker);
  void kill();
  void reload();
  bool is_alive() const { return engine_ != nullptr; }

  void accept(Socket& socket);
  void mark_ready(Socket& socket);

  size_t memory_used() const;
  size_t node_count() const;
  size_t memory_limit() const;
  bool is_idle() const;

  const size_t sidecar;
  const size_t index;
  std::vector<Outage> outages;
  size_t peak_memory = 0;

 private:
  Transport& connect(const Address& address, TransportHandler& handler) override;
  void update_clock();
  void schedule_iteration(Time due);
  void run_iteration();
  void record_engine_state();

  Simulation& simulation_;
  std::shared_ptr<SharedState> shared_state_;
  std::unique_ptr<Engine> engine_;
  std::vector<Socket*> ready_sockets_;
  std::array<bool, kNodeCount> is_down_{};
  Time next_iteration_time_ = kForever;
};

}  // namespace mcsidecar::sim
