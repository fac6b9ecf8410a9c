// Learns, for each family of keys, whether readers should wait for another client's fill.
//
// A key's family is its first two words without digits, excluding its last word:
// "user:1001:friends:all" belongs to "user friends". Keys with a recent hit are in separate
// families, so that a long tail of misses cannot disable waiting for them.
#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/base/time.h"
#include "routing/set_associative_cache.h"

namespace mcsidecar {

// An adaptive score of the results of waiting in one family.
class WaitPolicyState {
 public:
  bool is_wait_enabled() const { return score_ > 0; }

  // Uses one lease from the budget that contention refills. Returns false if none is left.
  bool try_consume_lease();

  void record_contention() { lease_budget_ = kLeasesPerContention; }
  void record_wait_hit();
  // No reader waited, and two clients loaded the same key.
  void record_duplicate_load();
  void record_wait_timeout();
  // The initial state of a family that splits from this one: the default score, and this budget.
  WaitPolicyState make_child_state() const;

 private:
  static constexpr int kLeasesPerContention = 32;
  static constexpr int kMaxScore = 4;
  static constexpr int kMinPenalty = 1;
  static constexpr int kMaxPenalty = 127;

  int score_ = 2;
  int penalty_ = kMinPenalty;  // The negative score when waiting is disabled. It doubles each time.
  int lease_budget_ = kLeasesPerContention;
};

class KeyFamilyTable {
 public:
  StateKey classify_key(RouteId route, std::string_view key, bool is_hot, Instant now);
  WaitPolicyState& get_policy(StateKey family, Instant now) {
    return get_family(family, now).policy;
  }

 private:
  struct Family {
    Instant keep_until;
    WaitPolicyState policy;
    uint32_t child_count = 0;
    uint32_t occurrence_count = 0;
    bool is_distinct = false;  // Until it is, its keys belong to its parent.
  };

  StateKey get_child(RouteId route, StateKey parent_key, std::string_view word, Instant now);
  Family& get_family(StateKey key, Instant now);

  SetAssociativeCache<Family, 2048> table_;
};

}  // namespace mcsidecar
