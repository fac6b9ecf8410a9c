// Checkers for promises 2, 4 and 5: neither a read nor a replica has a value that a completed write
// has superseded.
#include "proxy/protocol/derived_keys.h"
#include "tests/sim/checks.h"

namespace mcsidecar::sim {

namespace {

// An upper bound on the time for a sidecar to read and apply the membership record.
constexpr Duration kRecordPropagationDelay = 100ms;

bool is_acknowledged(const Operation& write) {
  return write.outcome == Outcome::Ok ||
         (write.type == CommandType::Delete && write.outcome == Outcome::PreconditionFailed);
}

// True if values written before `write` are stale once it completes.
bool invalidates_earlier_values(const Operation& write) {
  if (write.reply_time == kForever || !(write.is_store() || write.type == CommandType::Delete)) {
    return false;
  }
  if (is_acknowledged(write)) return true;
  return write.is_unconditional_write() &&
         (write.type == CommandType::Delete || !write.key->kind->may_reject_sets);
}

bool happens_before(const History& history, const Operation& first, const Operation& second) {
  const Time effect_time = history.get_latest_effect_time(first);
  if (first.connection == second.connection && effect_time == first.reply_time) {
    return first.id < second.id;
  }
  return effect_time < second.send_time;
}

bool is_superseded_by(const History& history, const Operations& writers, const Operation& write) {
  return invalidates_earlier_values(write) && std::ranges::count(writers, &write) == 0 &&
         happens_before(history, *writers[0], write);
}

bool used_primary(const History& history, const Operation& op) {
  return !history.has_fallback(*op.key) || history.is_fault_free(op);
}

// True if the primary applied `write` and served `read`. No fault permits a stale read then.
bool is_served_by_primary(const History& history, const Operation& write, const Operation& read) {
  const bool was_applied = is_acknowledged(write)
                               ? used_primary(history, write)
                               : !history.scenario.has_small_memory && history.is_fault_free(write);
  return was_applied && used_primary(history, read);
}

// True if a fault affected one sidecar only: a crash or, with several sidecars, any fault on one of
// them or on its connections.
bool had_sidecar_local_fault(const History& history, Time start, Time end) {
  return history.has_fault(start - kRecoveryTime, end, [&](const Fault& fault) {
    const bool is_single_sidecar = history.scenario.worker_counts.size() == 1;
    return fault.sidecar != kAll && (!is_single_sidecar || fault.kind->effect == Effect::Crash);
  });
}

// True if another sidecar, which still had the primary up, read the old value there after `write`.
// Its read repair may have stored that value on a replica.
bool was_repaired_by_other_sidecar(const History& history, const Operation& write,
                                   const Operation& read) {
  const KeyInfo& key = *read.key;
  return key.route->copies > 1 &&
         std::ranges::any_of(history.get_operations(key), [&](const Operation* other) {
           const auto was_up = [&](size_t node) {
             return !history.is_fault_free(write, node) &&
                    !history.was_marked_down(other->worker, node, other->reply_time,
                                             other->reply_time);
           };
           return other->is_hit() && other->sidecar != write.sidecar && other != &read &&
                  other->reply_flags == read.reply_flags && other->reply_time > write.send_time &&
                  other->send_time < read.reply_time &&
                  std::ranges::any_of(key.get_required_nodes(), was_up);
         });
}

// True if the pending invalidations overflowed to a watermark, and another sidecar that had not
// read the watermark gave the stale item a new CAS value.
bool was_cas_renewed_by_other_sidecar(const History& history, const Operation& write,
                                      const Operation& read) {
  const auto has_watermark = [&](size_t node) { return history.has_watermark(node); };
  return std::ranges::any_of(write.key->get_required_nodes(), has_watermark) &&
         std::ranges::any_of(history.get_operations(*read.key), [&](const Operation* other) {
           return (other->is_concatenation() || other->type == CommandType::Incr) &&
                  other->sidecar != write.sidecar && other->reply_time > write.send_time &&
                  other->send_time < read.reply_time && history.is_fault_free(*other);
         });
}

// True if the reader's worker still had the node marked down from an earlier outage, and the outage
// that `write` met was short enough to fall between two health probes.
bool was_outage_between_probes(const History& history, const Operation& write,
                               const Operation& read) {
  return history.has_fault(
      write.send_time - kRecoveryTime, write.reply_time, [&](const Fault& fault) {
        return fault.end - fault.start < 50ms && !history.is_fault_free(write, fault.node) &&
               history.was_marked_down(read.worker, fault.node, fault.start, fault.start);
      });
}

// True if promise 5 applies to `write` and `read`, one of which did not reach the primary.
bool is_invalidation_guaranteed(const History& history, const Operation& write,
                                const Operation& read) {
  const KeyInfo& key = *write.key;
  const bool has_crashed =
      history.has_fault(write.send_time, read.reply_time, [&](const Fault& fault) {
        return fault.kind->effect == Effect::Crash && fault.sidecar == write.sidecar;
      });
  if (has_crashed) return false;
  // A sidecar forwards a down node's pending invalidations to the next owner only after it has
  // loaded the membership change.
  const bool has_old_membership =
      std::ranges::any_of(history.scenario.membership_changes, [&](const MembershipChange& change) {
        const Time reload_time = change.reload_times[write.sidecar];
        return change.reload_times[0] < read.reply_time &&
               write.send_time < reload_time + kRecordPropagationDelay &&
               read.send_time < reload_time + kRecordPropagationDelay &&
               write.sidecar != read.sidecar;
      });
  if (has_old_membership && !is_acknowledged(write)) return false;
  const bool had_local_fault = had_sidecar_local_fault(history, write.send_time, read.reply_time);
  if (write.sidecar == read.sidecar) return !had_local_fault || !history.has_fallback(key);
  if (was_outage_between_probes(history, write, read)) return false;
  return !had_local_fault && std::ranges::all_of(key.nodes, [&](size_t node) {
    return history.is_fault_free(write, node) ||
           history.was_marked_down(read.worker, node, write.reply_time, write.reply_time);
  });
}

Duration compute_allowed_lag(const History& history, const Operation& write,
                             const Operation& read) {
  Duration lag = read.key->kind->max_read_lag;
  const auto& near_cache = read.key->route->near_cache;
  if (near_cache && write.sidecar != read.sidecar) lag += near_cache->max_age;
  if (history.scenario.has_gutter && !used_primary(history, read) && write.worker != read.worker) {
    lag += history.scenario.compiled_config->config.pools[0].gutter_ttl;
  }
  return lag;
}

// Checks each hit against the earlier writes for which `is_in_scope(write, read)` is true.
template <typename Predicate>
size_t check_reads(const History& history, Predicate is_in_scope) {
  size_t case_count = 0;
  for (const Operation& read : history.simulation.operations) {
    if (!read.is_hit()) continue;
    const Operations writers = history.find_writers(*read.key, read.reply_value);
    bool is_checked = false;
    for (const Operation* write : history.get_operations(*read.key)) {
      if (write->id > read.id) break;
      const bool is_stale = is_superseded_by(history, writers, *write);
      if ((is_checked && !is_stale) || !invalidates_earlier_values(*write)) continue;
      const bool must_be_visible =
          write->connection == read.connection ||
          write->reply_time + compute_allowed_lag(history, *write, read) < read.send_time;
      if (!must_be_visible || !is_in_scope(*write, read)) continue;
      is_checked = true;
      if (!is_stale) continue;
      report_violation("{}\n  returned the value of {}\n  after {}", read.describe(),
                       writers[0]->describe(), write->describe());
    }
    case_count += is_checked ? 1 : 0;
  }
  return case_count;
}

}  // namespace

size_t check_fresh_reads(const History& history) {
  return check_reads(history, [&](const Operation& write, const Operation& read) {
    return is_served_by_primary(history, write, read);
  });
}

size_t check_missed_invalidations(const History& history) {
  return check_reads(history, [&](const Operation& write, const Operation& read) {
    return !is_served_by_primary(history, write, read) &&
           is_invalidation_guaranteed(history, write, read) &&
           !was_repaired_by_other_sidecar(history, write, read) &&
           !was_cas_renewed_by_other_sidecar(history, write, read);
  });
}

size_t check_replica_consistency(const History& history) {
  const bool has_crashed = history.has_fault(
      {}, kForever, [](const Fault& fault) { return fault.kind->effect == Effect::Crash; });
  if (has_crashed) return 0;
  size_t case_count = 0;
  for (const KeyInfo& key : history.scenario.keys) {
    if (!key.is_stored_verbatim()) continue;
    const ModelNode::Item* primary = history.find_visible_item(key.nodes[0], key.name);
    for (size_t replica = 1; replica < key.nodes.size(); ++replica, ++case_count) {
      const Key name =
          make_derived_key(key.name, KeyKind::Replica, static_cast<char>('0' + replica));
      const ModelNode::Item* item = history.find_visible_item(key.nodes[replica], name);
      if (item == nullptr || (primary != nullptr && item->value == primary->value)) continue;
      // If the primary lost the item or a pending invalidation deleted it, the replicas may still
      // have the latest value.
      const Operations writers = history.find_writers(key, item->value);
      for (const Operation* write : history.get_operations(key)) {
        if (!is_superseded_by(history, writers, *write)) continue;
        report_violation("replica {} ends with the value of {}\n  after {}", replica,
                         writers[0]->describe(), write->describe());
      }
      if (history.is_healthy() && (primary != nullptr || key.kind->short_ttl == 0)) {
        report_violation("replica {} differs from the primary: it ends with the value of {}",
                         replica, writers[0]->describe());
      }
    }
  }
  return case_count;
}

}  // namespace mcsidecar::sim
