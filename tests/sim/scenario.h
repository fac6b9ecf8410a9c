// The parameters that a seed selects before its run starts: sidecars, configuration, keys and
// faults. To add a route type or a fault type, add a row to a table in scenario.cpp.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "proxy/worker/compiled_config.h"
#include "tests/sim/clock.h"

namespace mcsidecar::sim {

inline constexpr size_t kMainNodeCount = 3;
inline constexpr size_t kNodeCount = 4;   // The last node is the gutter pool.
inline constexpr size_t kAll = SIZE_MAX;  // Matches every node or sidecar index.
inline constexpr size_t kDefaultItemSizeLimit = 1 << 20;
inline constexpr uint16_t kFirstPort = 21000;

// The phases of a run: a stampede with no faults, traffic with faults, then recovery.
inline constexpr Time kStampedeStart = 50ms;
inline constexpr Time kTrafficStart = 400ms;
inline constexpr Time kFaultsEnd = 4s;
inline constexpr Time kTrafficEnd = 7s;
inline constexpr Duration kWritePause = 100ms;

// A route's settings, and the deviations from a single memcached that the checkers allow it.
struct RouteKind {
  std::string_view prefix;
  std::string_view settings;
  Duration max_read_lag{};            // How long a read may miss another connection's write.
  bool is_linearizable = false;       // Indistinguishable from a single memcached.
  bool may_miss_stored_item = false;  // A read may miss although the node has the item.
  bool may_reject_sets = false;       // A set may return NOT_STORED.
  // If nonzero, the TTL in seconds of some items, so that they expire during the run.
  int32_t short_ttl = 0;
  // Separate from `settings`, where encryption would require a key file.
  bool is_encrypted = false;
};

// The effect of an active fault on the connections between the affected sidecars and nodes.
enum class Effect : uint8_t {
  None,
  Partition,  // No bytes are delivered. Closing a connection discards its bytes in flight.
  Stall,      // The node executes requests only after the fault, even on closed connections.
  Refuse,     // Existing connections are reset, and new ones are refused.
  Blackhole,  // Existing connections never deliver again. New connections work.
  Corrupt,    // Replies are replaced with invalid bytes.
  Pause,      // The sidecar's event loops do not run.
  Crash,      // The sidecar is killed, and restarts when the fault ends.
};

class Simulation;
struct Fault;

struct FaultKind {
  // Node affects all sidecars, Path one sidecar and one node, and Sidecar all nodes.
  enum class Target : uint8_t { Node, Path, Sidecar };

  std::string_view name;
  Target target;
  Effect effect;
  Duration max_duration;
  void (*on_start)(Simulation&, const Fault&) = nullptr;
  bool preserves_guarantees = false;  // The checkers allow no deviation for this fault.
};

struct Fault {
  const FaultKind* kind;
  size_t node = kAll;
  size_t sidecar = kAll;
  Time start;
  Time end;

  bool affects(size_t sidecar_index, size_t node_index) const {
    return (sidecar == kAll || sidecar_index == kAll || sidecar == sidecar_index) &&
           (node == kAll || node_index == kAll || node == node_index);
  }
};

struct KeyInfo {
  std::string name;
  const RouteKind* kind;
  const RouteConfig* route;
  // Indexes of the key's replica nodes, primary first. All nodes if may_use_any_node().
  std::vector<size_t> nodes;
  bool is_counter = false;
  bool may_migrate = false;  // The pool's membership changes during the run.

  // True if the item, its chunks or its namespace version may be stored on any node.
  bool may_use_any_node() const { return route->values.split || route->name_space || may_migrate; }
  bool has_no_envelope() const {
    return !route->values.split && !route->values.compress && !route->values.encrypt;
  }
  bool is_stored_verbatim() const { return !may_use_any_node() && has_no_envelope(); }
  // The nodes that must all be up for a command to complete without a replica or the gutter pool.
  std::span<const size_t> get_required_nodes() const {
    return std::span(nodes).first(may_use_any_node() ? nodes.size() : 1);
  }
};

struct MembershipChange {
  std::shared_ptr<const CompiledConfig> compiled_config;
  std::vector<Time> reload_times;  // When each sidecar loads `compiled_config`.
};

struct Scenario {
  explicit Scenario(Random& random);
  std::string describe() const;
  const std::shared_ptr<const CompiledConfig>& get_config_at(size_t sidecar, Time time) const;

  std::shared_ptr<const CompiledConfig> compiled_config;
  std::vector<size_t> worker_counts;  // Indexed by sidecar.
  std::vector<KeyInfo> keys;          // keys[0] is used only for the stampede.
  std::vector<Fault> faults;
  // If not empty, the last node is a possible member of the main pool and there is no gutter pool.
  std::vector<MembershipChange> membership_changes;
  Time last_sidecar_start{};  // Zero unless the last sidecar starts late.
  size_t client_count = 0;
  Duration max_latency{};   // Of one network hop.
  size_t send_window = 0;   // The bytes that may be in flight before a write is partial.
  size_t split_one_in = 0;  // A write is split into segments with probability 1 / `split_one_in`.
  size_t large_value_size = 0;
  size_t item_size_limit = kDefaultItemSizeLimit;
  bool has_gutter = false;
  // The migration ends during the traffic, so items may be lost.
  bool has_short_migration = false;
  bool has_cas = true;
  bool has_small_memory = false;
  bool has_slow_consumer = false;      // One client requests large values and never reads.
  bool has_early_disconnects = false;  // Clients may disconnect with replies pending.

 private:
  void choose_config(Random& random);
  void choose_faults(Random& random);
  void choose_membership_changes(Random& random);
  std::string describe_membership_changes() const;
  void add_key(std::string name, const RouteConfig& route, bool is_counter);
};

}  // namespace mcsidecar::sim
