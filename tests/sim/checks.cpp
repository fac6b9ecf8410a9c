#include "tests/sim/checks.h"

namespace mcsidecar::sim {

namespace {

using Change = ModelNode::Change;

// An upper bound on the network round trips of one operation. It is far below any timeout.
Duration get_latency_budget(const History& history) {
  return history.scenario.max_latency * 40;
}

bool was_sidecar_stopped(const History& history, size_t sidecar, Time start, Time end) {
  return history.has_fault(start, end, [&](const Fault& fault) {
    return fault.sidecar == sidecar && fault.kind->target == FaultKind::Target::Sidecar;
  });
}

bool is_only_operation_in_burst(const History& history, const Operation& op) {
  const auto& operations = history.simulation.operations;
  return op.burst_id == op.id &&
         (op.id + 1 == operations.size() || operations[op.id + 1].burst_id != op.id);
}

bool was_present_throughout(const ModelNode& node, const Operation& read) {
  bool is_present = false;
  for (const Change& change : node.changes()) {
    if (change.time > read.reply_time) break;
    if (change.key != read.key->name) continue;
    if (change.kind == Change::Kind::Stored && change.time < read.send_time) is_present = true;
    if (change.kind == Change::Kind::Removed) is_present = false;
  }
  return is_present;
}

}  // namespace

// Every request receives a reply. Client checks the format and order of replies on arrival.
size_t check_replies(const History& history) {
  const auto has_crashed = [&](size_t sidecar, Time start, Time end) {
    return history.has_fault(start - get_latency_budget(history), end, [&](const Fault& fault) {
      return fault.kind->effect == Effect::Crash && fault.sidecar == sidecar;
    });
  };
  for (const Simulation::Disconnect& disconnect : history.simulation.disconnects) {
    if (history.scenario.has_small_memory ||
        has_crashed(disconnect.sidecar, disconnect.time, disconnect.time)) {
      continue;
    }
    report_violation("s{} closed a connection at {:.3f}", disconnect.sidecar,
                     to_milliseconds(disconnect.time));
  }
  for (const Operation& op : history.simulation.operations) {
    if (op.reply_time != kForever || op.is_abandoned) continue;
    const bool was_disconnected = std::ranges::count(history.simulation.disconnects, op.connection,
                                                     &Simulation::Disconnect::connection) > 0;
    if (!was_disconnected && !has_crashed(op.sidecar, op.send_time, kForever)) {
      report_violation("{} received no reply", op.describe());
    }
  }
  return history.simulation.operations.size();
}

// Every hit returns a value and flags that were written to its key, by a write that was not
// rejected.
size_t check_values(const History& history) {
  size_t case_count = 0;
  for (const Operation& read : history.simulation.operations) {
    if (!read.is_hit()) continue;
    const Operations writers = history.find_writers(*read.key, read.reply_value);
    if (read.reply_flags != writers[0]->id) {
      report_violation("{} returned flags {}, expected {}", read.describe(), read.reply_flags,
                       writers[0]->id);
    }
    for (const Operation* write : writers) {
      // With reject_stale_fills, a fill whose fence changes during the write is stored, then
      // deleted and reported as NOT_STORED. A concurrent read can return it.
      if (write->outcome != Outcome::PreconditionFailed || read.key->kind->may_reject_sets) {
        continue;
      }
      report_violation("{}\n  returned the value of {}", read.describe(), write->describe());
    }
    ++case_count;
  }
  return case_count;
}

// The primary applies a write at most once, and the reply agrees with whether it did.
size_t check_at_most_once(const History& history) {
  size_t case_count = 0;
  for (const Operation& op : history.simulation.operations) {
    if (!(op.is_store() || op.type == CommandType::Incr) || !op.key->is_stored_verbatim()) continue;
    const size_t apply_count = history.find_effects(op, op.key->nodes[0]).size();
    const bool may_use_fallback = op.type == CommandType::Set && history.has_fallback(*op.key);
    const bool is_false_success =
        op.outcome == Outcome::Ok && apply_count == 0 && !may_use_fallback;
    const bool is_false_rejection = op.outcome == Outcome::PreconditionFailed && apply_count > 0 &&
                                    !op.key->kind->may_reject_sets;
    if (apply_count > 1 || is_false_success || is_false_rejection) {
      report_violation("{}\n  was applied {} times by its primary", op.describe(), apply_count);
    }
    ++case_count;
  }
  return case_count;
}

// Exactly one of the concurrent readers of a missing key receives a miss.
size_t check_single_flight(const History& history) {
  const KeyInfo& stampede_key = history.scenario.keys[0];
  if (!stampede_key.route->stampede || history.get_operations(stampede_key).empty() ||
      history.get_operations(stampede_key)[0]->key != &stampede_key) {
    return 0;
  }
  size_t miss_count = 0;
  for (const Operation* read : history.get_operations(stampede_key)) {
    if (read->key != &stampede_key) continue;
    // A reader whose sidecar started late overlaps the traffic, which may invalidate the key.
    if (read->send_time >= kTrafficStart) return 0;
    if (read->outcome == Outcome::Failed) {
      report_violation("{} failed in a stampede", read->describe());
    }
    if (read->type == CommandType::Get && !read->is_hit()) ++miss_count;
  }
  if (miss_count != 1) {
    report_violation("{} readers of {} received a miss, expected 1", miss_count, stampede_key.name);
  }
  return 1;
}

// Regardless of faults on other nodes: a key on a fault-free node is served without error or delay,
// a key on a node marked down gets an immediate reply, and no fault-free node is marked down.
size_t check_fault_isolation(const History& history) {
  if (history.scenario.has_small_memory) return 0;
  size_t case_count = 0;
  for (const Operation& op : history.simulation.operations) {
    if (op.key == nullptr || op.reply_time == kForever) continue;
    // An append or prepend to an envelope fails without CAS support, and with it may retry many
    // times.
    if (op.is_concatenation() && !op.key->is_stored_verbatim()) continue;
    const size_t primary = op.key->nodes[0];
    const bool is_fault_free = history.is_fault_free(op);
    if (is_fault_free && op.outcome == Outcome::Failed && !op.is_in_multiget()) {
      report_violation("{}, although n{} has no fault", op.describe(), primary);
    }
    if (is_fault_free && history.was_marked_down(op.worker, primary, op.send_time, op.reply_time)) {
      report_violation("n{} has no fault but is marked down during {}", primary, op.describe());
    }
    const auto has_stable_health = [&](size_t node) {
      return history.is_fault_free(op, node) || history.was_unreachable(op, node);
    };
    // At startup a sidecar waits up to 50 ms for an unresponsive node's membership record.
    const Time earliest_startup = op.send_time - 50ms - get_latency_budget(history);
    if (!is_only_operation_in_burst(history, op) ||
        was_sidecar_stopped(history, op.sidecar, earliest_startup, op.reply_time) ||
        !std::ranges::all_of(op.key->nodes, has_stable_health) ||
        (history.scenario.has_gutter && !is_fault_free && !has_stable_health(kMainNodeCount))) {
      continue;
    }
    const auto& stampede = op.key->route->stampede;
    const Duration max_wait = op.type == CommandType::Get && stampede ? stampede->max_wait : 0s;
    const Duration latency_budget =
        get_latency_budget(history) * (op.key->may_use_any_node() ? 2 : 1);
    const Duration pause = op.key->may_migrate ? kWritePause : 0s;
    if (op.reply_time - op.send_time >
        max_wait + latency_budget +
            pause * static_cast<int>(history.scenario.membership_changes.size())) {
      report_violation("{} exceeded its latency budget", op.describe());
    }
    ++case_count;
  }
  return case_count;
}

// A single-key read does not miss while the primary stores the item and is not marked down.
size_t check_no_false_miss(const History& history) {
  size_t case_count = 0;
  for (const Operation& read : history.simulation.operations) {
    if (read.type != CommandType::Get || read.outcome != Outcome::PreconditionFailed ||
        read.is_in_multiget()) {
      continue;
    }
    const size_t primary = read.key->nodes[0];
    const bool may_miss =
        history.was_marked_down(read.worker, primary, read.send_time, read.reply_time) &&
        (read.key->route->on_error != OnError::Error || history.scenario.has_gutter);
    if (may_miss || history.has_watermark(primary) || read.key->kind->may_miss_stored_item) {
      continue;
    }
    if (!read.key->is_stored_verbatim()) continue;
    if (was_present_throughout(history.simulation.nodes[primary], read)) {
      report_violation("{}, although n{} stored the key throughout", read.describe(), primary);
    }
    ++case_count;
  }
  return case_count;
}

// Jitter shortens a TTL by at most the configured amount, and all replicas get the same TTL.
size_t check_ttl_jitter(const History& history) {
  constexpr int64_t kMaxRelativeTtl = 30L * 24 * 3600;
  size_t case_count = 0;
  for (const Operation& op : history.simulation.operations) {
    if (!op.is_store() || op.is_concatenation() || !op.key->is_stored_verbatim()) continue;
    const RouteConfig& route = *op.key->route;
    const int64_t grace = route.stampede && op.ttl != 0 ? route.stampede->serve_stale.count() : 0;
    const bool is_jittered = route.ttl_jitter && op.type == CommandType::Set && op.ttl >= 60;
    const int64_t max_jitter =
        is_jittered ? std::min<int64_t>(300, static_cast<int64_t>(op.ttl * route.ttl_jitter->by))
                    : 0;
    for (const Change* stored : history.find_effects(op, op.key->nodes[0])) {
      const bool is_absolute = stored->ttl > kMaxRelativeTtl;
      const int64_t ttl =
          stored->ttl - (is_absolute ? (kUnixStart + stored->time) / 1s : 0) - grace;
      // An absolute expiry time is computed when the sidecar sends the request, which may be
      // earlier than `stored->time`.
      const int64_t delay = is_absolute ? (stored->time - op.send_time) / 1s + 1 : 0;
      if (ttl > op.ttl || ttl < op.ttl - max_jitter - delay) {
        report_violation("{}\n  requested TTL {} but was stored with TTL {}", op.describe(), op.ttl,
                         ttl);
      }
      for (size_t replica = 1; replica < op.key->nodes.size() && history.is_healthy(); ++replica) {
        const auto& changes = history.simulation.nodes[op.key->nodes[replica]].changes();
        const bool has_same_ttl = std::ranges::any_of(changes, [&](const Change& change) {
          return change.value_prefix == stored->value_prefix && change.ttl == stored->ttl;
        });
        if (!has_same_ttl) {
          report_violation("replica {} of {} has a different TTL from the primary", replica,
                           op.describe());
        }
      }
      ++case_count;
    }
  }
  return case_count;
}

size_t check_memory_limit(const History& history) {
  for (const SimulatedWorker& worker : history.simulation.workers) {
    if (worker.peak_memory <= worker.memory_limit()) continue;
    report_violation("w{} used {} bytes; the limit is {}", worker.index, worker.peak_memory,
                     worker.memory_limit());
  }
  return history.scenario.has_small_memory ? 1 : 0;
}

// After the run, every worker is idle and has released all of its buffers.
size_t check_leaks(const History& history) {
  for (const SimulatedWorker& worker : history.simulation.workers) {
    if (!worker.is_idle()) {
      report_violation("w{} still has connections, requests or pending invalidations",
                       worker.index);
    }
    const size_t expected_bytes = history.simulation.idle_memory_per_node * worker.node_count();
    if (worker.memory_used() == expected_bytes) continue;
    report_violation("w{} uses {} bytes when idle, expected {}", worker.index, worker.memory_used(),
                     expected_bytes);
  }
  return history.simulation.workers.size();
}

}  // namespace mcsidecar::sim
