// Checker for promise 1, linearizability: some order of a key's operations, consistent with each
// connection's order and with real time, makes a single memcached return the observed replies.
#include <map>
#include <set>

#include "tests/sim/checks.h"

namespace mcsidecar::sim {

namespace {

// The writes that compose an item, in the order applied. Empty if the item is absent.
using Item = std::vector<const Operation*>;

std::string compute_value(const Item& item) {
  std::string value;
  for (const Operation* write : item) {
    if (write->type == CommandType::Incr) {
      value = std::to_string(std::stoull(value) + write->id);
    } else {
      value.insert(write->type == CommandType::Prepend ? 0 : value.size(), write->value);
    }
  }
  return value;
}

// Applies `op` to `item` as memcached would. Returns false if memcached's reply would differ from
// the observed one.
bool apply_operation(const Operation& op, Item& item) {
  bool succeeds = !item.empty();
  if (op.type == CommandType::Set) succeeds = true;
  if (op.type == CommandType::Add) succeeds = item.empty();
  if (op.type == CommandType::Cas) {
    succeeds = succeeds && compute_value(item) == op.cas_source->reply_value;
  }
  if (op.outcome != Outcome::Unknown &&
      op.outcome != (succeeds ? Outcome::Ok : Outcome::PreconditionFailed)) {
    return false;
  }
  if (!succeeds) return true;
  if (op.type == CommandType::Delete || (op.is_store() && !op.is_concatenation())) item.clear();
  if (op.is_store() || op.type == CommandType::Incr) item.push_back(&op);
  return (op.type != CommandType::Get && op.type != CommandType::Incr) ||
         op.reply_value == compute_value(item);
}

// A migrated item gets a new CAS value, so a cas may fail although the value is unchanged.
bool may_have_changed_cas(const Operation& op) {
  return op.type == CommandType::Cas && op.key->may_migrate && op.outcome != Outcome::Ok;
}

// A read that migrates an item can complete after a later pipelined read that finds it migrated.
bool may_reorder(const Operation& op, const Operation& earlier) {
  return op.key != nullptr && op.key->may_migrate && op.type == CommandType::Get &&
         earlier.type == CommandType::Get && op.send_time < earlier.reply_time;
}

// Depth-first search for a linearization. Each sequence holds operations that must stay in order.
class OrderChecker {
 public:
  explicit OrderChecker(const Operations& operations) {
    std::map<size_t, Operations> by_connection;
    for (const Operation* op : operations) {
      Operations& sequence = by_connection[op->connection];
      if (!sequence.empty() && may_reorder(*op, *sequence.back())) {
        sequences_.push_back({op});
      } else {
        sequence.push_back(op);
      }
    }
    for (auto& [connection, sequence] : by_connection) sequences_.push_back(std::move(sequence));
    applied_counts_.resize(sequences_.size());
  }

  bool find_order(const Item& item) {
    const Operation* earliest = nullptr;
    for (size_t sequence = 0; sequence < sequences_.size(); ++sequence) {
      const Operation* op = peek_operation(sequence);
      if (op != nullptr && (earliest == nullptr || op->reply_time < earliest->reply_time)) {
        earliest = op;
      }
    }
    if (earliest == nullptr) return true;
    if (latest_unmatched == nullptr || earliest->reply_time > latest_unmatched->reply_time) {
      latest_unmatched = earliest;
    }
    for (size_t sequence = 0; sequence < sequences_.size(); ++sequence) {
      const Operation* op = peek_operation(sequence);
      if (op == nullptr || op->send_time > earliest->reply_time) continue;
      Item next_item = item;
      if (apply_operation(*op, next_item) && find_order_after(sequence, next_item)) return true;
      if (may_have_changed_cas(*op) && find_order_after(sequence, item)) return true;
    }
    return false;
  }

  // The latest operation that the search reached, for the failure message.
  const Operation* latest_unmatched = nullptr;

 private:
  bool find_order_after(size_t sequence, const Item& item) {
    ++applied_counts_[sequence];
    if (!failed_states_.contains({applied_counts_, item}) && find_order(item)) return true;
    failed_states_.emplace(applied_counts_, item);
    --applied_counts_[sequence];
    return false;
  }

  const Operation* peek_operation(size_t sequence) const {
    return applied_counts_[sequence] < sequences_[sequence].size()
               ? sequences_[sequence][applied_counts_[sequence]]
               : nullptr;
  }

  std::vector<Operations> sequences_;
  std::vector<size_t> applied_counts_;
  std::set<std::pair<std::vector<size_t>, Item>> failed_states_;
};

size_t check_all_key_orders(const History& history) {
  if (!history.is_healthy()) return 0;
  size_t case_count = 0;
  for (const KeyInfo& key : history.scenario.keys) {
    // Without CAS support, an append or prepend to an envelope fails.
    if (!key.kind->is_linearizable || !(history.scenario.has_cas || key.has_no_envelope())) {
      continue;
    }
    OrderChecker checker(history.get_operations(key));
    if (!checker.find_order({})) {
      report_violation("no linearization produces the reply of {}",
                       checker.latest_unmatched->describe());
    }
    case_count += history.get_operations(key).size();
  }
  return case_count;
}

}  // namespace

size_t check_linearizability(const History& history) {
  return history.scenario.membership_changes.empty() ? check_all_key_orders(history) : 0;
}

// No item is lost, duplicated or stale during a membership change.
size_t check_migration(const History& history) {
  return history.scenario.membership_changes.empty() || history.scenario.has_short_migration
             ? 0
             : check_all_key_orders(history);
}

}  // namespace mcsidecar::sim
