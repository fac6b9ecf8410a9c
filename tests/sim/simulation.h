// One run: real engines between simulated clients and model nodes, determined by one seed. The
// checkers inspect its final state through History.
#pragma once

#include <deque>

#include "tests/sim/client.h"
#include "tests/sim/model_node.h"
#include "tests/sim/simulated_worker.h"

namespace mcsidecar::sim {

class Simulation {
 public:
  // A write that a node applied after the worker had closed the connection.
  struct LateWrite {
    size_t worker;
    Time close_time;
    Time apply_time;
  };
  // A client connection that the sidecar closed before the client did.
  struct Disconnect {
    size_t connection;
    size_t sidecar;
    Time time;
  };

  explicit Simulation(uint64_t seed) : random(seed), scenario(random) {}
  void run();

  void add_client(Client::Role role, Time start);
  void reload_sidecar(size_t sidecar);
  Duration sample_latency() { return 1us + random.next_duration(scenario.max_latency); }
  // Returns the latest end time of the active faults with `effect` on the path from `sidecar` to
  // `node`, or zero if there are none.
  Time get_fault_end(Effect effect, size_t sidecar, size_t node) const;

  Random random;
  const Scenario scenario;
  Clock clock;
  std::deque<ModelNode> nodes;
  std::deque<Socket> sockets;
  std::deque<Client> clients;
  std::deque<Operation> operations;
  std::vector<LateWrite> late_writes;
  std::vector<Disconnect> disconnects;
  size_t idle_memory_per_node = 0;  // A worker's bytes in use before any client connects.
  // Declared last, because an engine's destructor closes its sockets.
  std::deque<SimulatedWorker> workers;

 private:
  void inject_fault(const Fault& fault);
  void start_sidecar(size_t sidecar);
};

// Formats protocol bytes as one escaped line of at most 400 characters.
std::string abbreviate_bytes(std::string_view bytes);

}  // namespace mcsidecar::sim
