#include "tests/sim/simulation.h"

#include "proxy/base/string_util.h"

namespace mcsidecar::sim {

void Simulation::run() {
  for (size_t node = 0; node < kNodeCount; ++node) {
    nodes.emplace_back(clock, scenario.has_cas, scenario.item_size_limit);
  }
  for (size_t sidecar = 0; sidecar < scenario.worker_counts.size(); ++sidecar) {
    for (size_t count = 0; count < scenario.worker_counts[sidecar]; ++count) {
      workers.emplace_back(*this, sidecar, workers.size());
    }
    if (sidecar + 1 < scenario.worker_counts.size() || scenario.last_sidecar_start == Time{}) {
      start_sidecar(sidecar);
    } else {
      clock.schedule_at(scenario.last_sidecar_start, [this, sidecar] { start_sidecar(sidecar); });
    }
    for (const MembershipChange& change : scenario.membership_changes) {
      clock.schedule_at(change.reload_times[sidecar], [this, sidecar] { reload_sidecar(sidecar); });
    }
  }
  clock.run_until(kStampedeStart);
  idle_memory_per_node = workers[0].memory_used() / workers[0].node_count();

  for (size_t count = random.one_in(4) ? 6 : 0; count > 0; --count) {
    add_client(Client::Role::StampedeReader,
               kStampedeStart + random.next_duration(random.pick({1ms, 50ms})));
  }
  for (size_t count = 0; count < scenario.client_count; ++count) {
    add_client(Client::Role::Mixed, kTrafficStart - random.next_duration(10ms));
  }
  if (scenario.has_slow_consumer) {
    add_client(Client::Role::SlowConsumer, kTrafficStart + random.next_duration(2s));
  }
  for (const Fault& fault : scenario.faults) {
    clock.schedule_at(fault.start, [this, &fault] { inject_fault(fault); });
  }
  clock.run_until(kTrafficEnd + 6s);
}

void Simulation::add_client(Client::Role role, Time start) {
  clock.schedule_at(start, [client = &clients.emplace_back(*this, role)] { client->start(); });
}

void Simulation::inject_fault(const Fault& fault) {
  clock.trace("FAULT {} until {:.3f}", fault.kind->name, to_milliseconds(fault.end));
  for (Socket& socket : sockets) socket.apply_fault(fault);
  if (fault.kind->on_start != nullptr) fault.kind->on_start(*this, fault);
  if (fault.kind->effect != Effect::Crash) return;
  for (SimulatedWorker& worker : workers) {
    if (worker.sidecar == fault.sidecar) worker.kill();
  }
  clock.schedule_at(fault.end, [this, &fault] { start_sidecar(fault.sidecar); });
}

void Simulation::start_sidecar(size_t sidecar) {
  const SimulatedWorker& first = *std::ranges::find(workers, sidecar, &SimulatedWorker::sidecar);
  for (SimulatedWorker& worker : workers) {
    if (worker.sidecar == sidecar && !worker.is_alive()) worker.start(first);
  }
}

void Simulation::reload_sidecar(size_t sidecar) {
  for (SimulatedWorker& worker : workers) {
    if (worker.sidecar == sidecar) worker.reload();
  }
}

Time Simulation::get_fault_end(Effect effect, size_t sidecar, size_t node) const {
  Time end{};
  for (const Fault& fault : scenario.faults) {
    const bool is_active = fault.start <= clock.now() && clock.now() < fault.end;
    if (is_active && fault.kind->effect == effect && fault.affects(sidecar, node)) {
      end = std::max(end, fault.end);
    }
  }
  return end;
}

std::string abbreviate_bytes(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) text += escape_bytes(take_line(bytes).substr(0, 70)) + " | ";
  return text.substr(0, 400);
}

}  // namespace mcsidecar::sim
