// Queries over a finished simulation, shared by the checkers.
#pragma once

#include <stdexcept>

#include "tests/sim/simulation.h"

namespace mcsidecar::sim {

// A node serves requests again at most this long after its fault ends.
inline constexpr Duration kRecoveryTime = 2s;

using Operations = std::vector<const Operation*>;

class History {
 public:
  explicit History(Simulation& finished_simulation);

  // Returns the operations on `key` in send order, including invalidations of its namespace.
  const Operations& get_operations(const KeyInfo& key) const;
  // Returns the writes that compose `value`: the initial store, then any appends and prepends.
  // Reports a violation unless every byte was written to `key`.
  Operations find_writers(const KeyInfo& key, std::string_view value) const;
  // Returns the changes that `write` made on `node` under the client's key, ignoring derived keys.
  std::vector<const ModelNode::Change*> find_effects(const Operation& write, size_t node) const;
  // Returns the latest time at which `write` can have been applied.
  Time get_latest_effect_time(const Operation& write) const;

  // True if a fault that satisfies `matches` was active at any time in [start, end].
  template <typename Predicate>
  bool has_fault(Time start, Time end, Predicate matches) const {
    return std::ranges::any_of(scenario.faults, [&](const Fault& fault) {
      return !fault.kind->preserves_guarantees && fault.start <= end && start <= fault.end &&
             matches(fault);
    });
  }
  // True if the run has neither faults nor a small memory limit.
  bool is_healthy() const;
  bool has_watermark(size_t node) const;
  // True if no fault affected the path from the sidecar of `op` to `node` during `op`, or within
  // kRecoveryTime before it.
  bool is_fault_free(const Operation& op, size_t node) const;
  bool is_fault_free(const Operation& op) const;  // For all of the key's required nodes.
  bool was_marked_down(size_t worker, size_t node, Time start, Time end) const;
  // True if `node` had a fault and was marked down for the whole duration of `op`.
  bool was_unreachable(const Operation& op, size_t node) const;
  // True if a replica, the gutter pool or another owner can serve `key` when its primary fails.
  bool has_fallback(const KeyInfo& key) const {
    return key.route->copies > 1 || scenario.has_gutter || key.may_migrate;
  }
  // Returns the item on `node`, or null if it is absent or its CAS value is below the watermark.
  const ModelNode::Item* find_visible_item(size_t node, std::string_view key) const;

  Simulation& simulation;
  const Scenario& scenario;

 private:
  // Returns how long after `time` the last pause of `sidecar` ends, or zero.
  Duration get_pause_extension(size_t sidecar, Time time) const;

  std::vector<Operations> operations_by_key_;
};

template <typename... Args>
[[noreturn]] void report_violation(std::format_string<const Args&...> format, const Args&... args) {
  throw std::runtime_error(format_string(format, args...));
}

}  // namespace mcsidecar::sim
