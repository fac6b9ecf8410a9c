#include "tests/sim/simulated_worker.h"

#include "proxy/engine/engine.h"
#include "tests/sim/simulation.h"

namespace mcsidecar::sim {

namespace {
constexpr Instant kSteadyClockStart = Instant() + 1h;
}

SimulatedWorker::SimulatedWorker(Simulation& simulation, size_t sidecar_index, size_t worker_index)
    : sidecar(sidecar_index), index(worker_index), simulation_(simulation) {}

SimulatedWorker::~SimulatedWorker() = default;

void SimulatedWorker::start(const SimulatedWorker& first_worker) {
  shared_state_ = &first_worker == this ? std::make_shared<SharedState>(
                                              simulation_.scenario.worker_counts[sidecar],
                                              WallTime(kUnixStart + simulation_.clock.now()))
                                        : first_worker.shared_state_;
  Connector& connector = *this;
  engine_ = std::make_unique<Engine>(*shared_state_, index - first_worker.index, connector,
                                     simulation_.random.next_uint64());
  reload();
}

void SimulatedWorker::kill() {
  for (Socket& socket : simulation_.sockets) {
    if (socket.belongs_to(*this)) socket.close();
  }
  engine_.reset();
}

void SimulatedWorker::reload() {
  if (!is_alive()) return;
  update_clock();
  engine_->configure(simulation_.scenario.get_config_at(sidecar, simulation_.clock.now()));
  schedule_iteration(simulation_.clock.now());
}

void SimulatedWorker::accept(Socket& socket) {
  update_clock();
  socket.set_handler(engine_->accept(socket));
}

Transport& SimulatedWorker::connect(const Address& address, TransportHandler& handler) {
  const size_t node = address.port - kFirstPort;
  simulation_.clock.trace("w{} connects to n{} [{}]", index, node, simulation_.sockets.size());
  return simulation_.sockets.emplace_back(simulation_, *this, node, handler);
}

void SimulatedWorker::mark_ready(Socket& socket) {
  ready_sockets_.push_back(&socket);
  schedule_iteration(simulation_.clock.now() + simulation_.sample_latency() / 4);
}

void SimulatedWorker::update_clock() {
  const Time now = simulation_.clock.now();
  engine_->set_time(kSteadyClockStart + now, WallTime(kUnixStart + now));
}

void SimulatedWorker::schedule_iteration(Time due) {
  if (due >= next_iteration_time_) return;
  next_iteration_time_ = std::max(due, simulation_.clock.now());
  simulation_.clock.schedule_at(due, [this] {
    if (next_iteration_time_ == simulation_.clock.now()) run_iteration();
  });
}

void SimulatedWorker::run_iteration() {
  next_iteration_time_ = kForever;
  if (!is_alive()) return;
  const Time pause_end = simulation_.get_fault_end(Effect::Pause, sidecar, kAll);
  if (pause_end > simulation_.clock.now()) return schedule_iteration(pause_end);

  update_clock();
  for (Socket* socket : std::exchange(ready_sockets_, {})) {
    socket->dispatch_events();
    peak_memory = std::max(peak_memory, memory_used());
  }
  engine_->run_pending_work();
  record_engine_state();
  if (engine_->next_deadline() != kNever) {
    schedule_iteration(engine_->next_deadline() - kSteadyClockStart);
  }
}

void SimulatedWorker::record_engine_state() {
  const Time now = simulation_.clock.now();
  peak_memory = std::max(peak_memory, memory_used());
  for (const Pool& pool : engine_->route_table().pools()) {
    for (const Node* member : engine_->route_table().get_nodes(pool.options().name)) {
      const size_t node = dynamic_cast<const Upstream&>(*member).address().port - kFirstPort;
      const bool is_down = !member->is_up();
      if (std::exchange(is_down_.at(node), is_down) == is_down) continue;
      simulation_.clock.trace("w{} marks n{} {}", index, node, is_down ? "down" : "up");
      for (Outage& outage : outages) {
        if (outage.node == node) outage.end = std::min(outage.end, now);
      }
      if (is_down) outages.push_back({node, now});
    }
  }
}

size_t SimulatedWorker::memory_used() const {
  return engine_->memory().used();
}

size_t SimulatedWorker::node_count() const {
  size_t count = 0;
  for (const Pool& pool : engine_->route_table().pools()) {
    count += engine_->route_table().get_nodes(pool.options().name).size();
  }
  return count;
}

size_t SimulatedWorker::memory_limit() const {
  return engine_->memory().limit();
}

bool SimulatedWorker::is_idle() const {
  return !engine_->has_work_in_flight() && !engine_->has_pending_invalidations() &&
         shared_state_->connections == 0;
}

}  // namespace mcsidecar::sim
