#include "tests/sim/history.h"

#include "proxy/base/string_util.h"
#include "proxy/protocol/derived_keys.h"

namespace mcsidecar::sim {

History::History(Simulation& finished_simulation)
    : simulation(finished_simulation),
      scenario(finished_simulation.scenario),
      operations_by_key_(scenario.keys.size()) {
  for (const Operation& op : simulation.operations) {
    for (size_t index = 0; index < operations_by_key_.size(); ++index) {
      const KeyInfo& key = scenario.keys[index];
      if (op.key == &key || (op.invalidates_namespace && op.key->route == key.route)) {
        operations_by_key_[index].push_back(&op);
      }
    }
  }
}

const Operations& History::get_operations(const KeyInfo& key) const {
  return operations_by_key_[static_cast<size_t>(&key - scenario.keys.data())];
}

Operations History::find_writers(const KeyInfo& key, std::string_view value) const {
  Operations writers;
  std::string_view rest = value;
  while (!rest.empty()) {
    size_t id = SIZE_MAX;
    std::from_chars(rest.data() + (key.is_counter ? 0 : 1), rest.data() + rest.size(), id);
    if (key.is_counter) id /= kCounterUnit;
    const Operation* op = id < simulation.operations.size() ? &simulation.operations[id] : nullptr;
    if (op == nullptr || op->key != &key || !op->is_store()) break;
    if (!key.is_counter && !rest.starts_with(op->value)) break;
    if (std::ranges::count(writers, op) > 0) {
      report_violation("{} was applied twice", op->describe());
    }
    writers.insert(op->is_concatenation() ? writers.end() : writers.begin(), op);
    rest.remove_prefix(key.is_counter ? rest.size() : op->value.size());
  }
  if (!rest.empty() || std::ranges::count(writers, false, &Operation::is_concatenation) != 1) {
    report_violation("value {} matches no write to key {}", abbreviate_bytes(value), key.name);
  }
  return writers;
}

std::vector<const ModelNode::Change*> History::find_effects(const Operation& write,
                                                            size_t node) const {
  using Kind = ModelNode::Change::Kind;
  std::vector<const ModelNode::Change*> effects;
  for (const ModelNode::Change& change : simulation.nodes[node].changes()) {
    if (change.time < write.send_time || change.key != write.key->name) continue;
    const bool is_from_write =
        write.type == CommandType::Incr
            ? change.kind == Kind::Incremented && change.value_prefix == std::to_string(write.id)
            : change.kind == Kind::Stored && write.value.starts_with(change.value_prefix) &&
                  (!write.key->is_counter || write.value == change.value_prefix);
    if (is_from_write) effects.push_back(&change);
  }
  return effects;
}

Time History::get_latest_effect_time(const Operation& write) const {
  Time latest = write.reply_time;
  if (write.outcome == Outcome::Ok && !has_fallback(*write.key)) return latest;
  for (const Simulation::LateWrite& late_write : simulation.late_writes) {
    if (late_write.worker == write.worker && write.send_time <= late_write.close_time &&
        late_write.close_time <= write.reply_time) {
      latest = std::max(latest, late_write.apply_time);
    }
  }
  return latest;
}

bool History::is_healthy() const {
  return !scenario.has_small_memory && !has_fault({}, kForever, [](const Fault&) { return true; });
}

bool History::has_watermark(size_t node) const {
  return std::ranges::any_of(simulation.nodes[node].changes(), [](const ModelNode::Change& change) {
    return change.key.starts_with("suspect");
  });
}

bool History::is_fault_free(const Operation& op, size_t node) const {
  return std::ranges::none_of(scenario.faults, [&](const Fault& fault) {
    if (fault.kind->preserves_guarantees || !fault.affects(op.sidecar, node)) return false;
    // A blackholed connection is detected only when it is next used, which may be at any time.
    const Time end = fault.kind->effect == Effect::Blackhole ? kForever : fault.end + kRecoveryTime;
    if (fault.kind->target == FaultKind::Target::Sidecar) return false;
    return fault.start <= op.reply_time &&
           op.send_time <= end + get_pause_extension(op.sidecar, fault.start);
  });
}

bool History::is_fault_free(const Operation& op) const {
  return std::ranges::all_of(op.key->get_required_nodes(),
                             [&](size_t node) { return is_fault_free(op, node); });
}

Duration History::get_pause_extension(size_t sidecar, Time time) const {
  Duration extension{};
  for (const Fault& fault : scenario.faults) {
    if (fault.kind->effect != Effect::Pause || fault.sidecar != sidecar) continue;
    extension = std::max(extension, fault.end - time);
  }
  return extension;
}

bool History::was_marked_down(size_t worker, size_t node, Time start, Time end) const {
  return std::ranges::any_of(
      simulation.workers[worker].outages, [&](const SimulatedWorker::Outage& outage) {
        return outage.node == node && outage.start <= end && start <= outage.end;
      });
}

bool History::was_unreachable(const Operation& op, size_t node) const {
  // Ignore faults that started after the node was marked down: it may have been recovering.
  return std::ranges::any_of(
      simulation.workers[op.worker].outages, [&](const SimulatedWorker::Outage& outage) {
        return outage.node == node && outage.start <= op.send_time && op.reply_time <= outage.end &&
               has_fault(op.send_time, op.send_time, [&](const Fault& fault) {
                 return fault.node == node && fault.affects(op.sidecar, node) &&
                        fault.start <= outage.start;
               });
      });
}

const ModelNode::Item* History::find_visible_item(size_t node, std::string_view key) const {
  const ModelNode::Item* marker =
      simulation.nodes[node].find(make_derived_key("suspect", KeyKind::Watermark));
  const ModelNode::Item* item = simulation.nodes[node].find(key);
  return item != nullptr && marker != nullptr && item->cas < marker->cas ? nullptr : item;
}

}  // namespace mcsidecar::sim
