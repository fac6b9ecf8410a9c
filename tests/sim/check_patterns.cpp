// Checkers for reject_stale_fills, serve_stale and the near cache. They apply to runs without
// faults.
#include <map>

#include "tests/sim/checks.h"

namespace mcsidecar::sim {

namespace {

bool modifies_value(const Operation& op) {
  return op.outcome == Outcome::Ok && op.type != CommandType::Get && op.type != CommandType::Touch;
}

}  // namespace

// A fill is rejected if another write to its key completed between the miss and the fill.
size_t check_stale_fills(const History& history) {
  size_t case_count = 0;
  for (const KeyInfo& key : history.scenario.keys) {
    if (!key.kind->may_reject_sets || !history.is_healthy()) continue;
    std::map<size_t, const Operation*> misses;  // The last miss on each connection.
    for (const Operation* op : history.get_operations(key)) {
      if (op->type == CommandType::Get && !op->is_hit()) misses[op->connection] = op;
      if (op->type != CommandType::Set && op->type != CommandType::Add) continue;
      const Operation* miss = std::exchange(misses[op->connection], nullptr);
      for (const Operation* write : history.get_operations(key)) {
        if (miss == nullptr || !modifies_value(*write)) continue;
        if (write->send_time <= miss->reply_time || op->send_time <= write->reply_time) continue;
        if (op->outcome == Outcome::Ok) {
          report_violation("{}\n  filled {}\n  after {}", op->describe(), miss->describe(),
                           write->describe());
        }
        ++case_count;
      }
    }
  }
  return case_count;
}

// No read returns a value after its TTL plus serve_stale.
size_t check_expiry(const History& history) {
  size_t case_count = 0;
  for (const Operation& read : history.simulation.operations) {
    if (!read.is_hit() || !history.is_healthy()) continue;
    const Operation& write = *history.find_writers(*read.key, read.reply_value)[0];
    if (write.ttl == 0 || write.ttl != read.key->kind->short_ttl) continue;
    // An append or prepend that rewrites the value stores its remaining TTL rounded to whole
    // seconds, which can extend it.
    const bool was_extended =
        std::ranges::any_of(history.get_operations(*read.key), [&](const Operation* op) {
          return (op->type == CommandType::Touch || op->is_concatenation()) &&
                 op->reply_time >= write.send_time && op->send_time <= read.reply_time;
        });
    if (was_extended) continue;
    const auto& stampede = read.key->route->stampede;
    const Duration max_lifetime = write.ttl * 1s + (stampede ? stampede->serve_stale : 0s);
    if (read.send_time - write.reply_time > max_lifetime) {
      report_violation("{}\n  returned the expired value of {}", read.describe(), write.describe());
    }
    ++case_count;
  }
  return case_count;
}

}  // namespace mcsidecar::sim
