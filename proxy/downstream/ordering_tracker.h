// Decides whether a client's next entry may be submitted while earlier ones are in flight. An entry
// is in flight from its submission until its reply is encoded.
//
// Entries with different keys run concurrently. For the same key:
//   - A command with an effect waits for an earlier fetch, which may be delayed or sent again.
//   - Any command waits for an earlier one with an effect, unless the route is Ordering::Pipelined.
// An Ordering::Barrier command runs alone.
#pragma once

#include <memory>

#include "proxy/downstream/request_batch.h"
#include "routing/route.h"

namespace mcsidecar {

class OrderingTracker {
 public:
  explicit OrderingTracker(MemoryPool& memory);
  ~OrderingTracker();

  // If this is true, Gets need no check: call add_gets() for them instead of try_add().
  bool admits_all_gets() const { return effect_count_ == 0 && !key_counts_; }
  void add_gets(size_t count) { fetch_count_ += count; }

  // Returns false if `entry` must wait. The entries from `oldest` up to it are in flight.
  bool can_submit(const BatchEntry& entry, Ordering ordering, const BatchEntry& oldest);
  void add(const BatchEntry& entry, Ordering ordering);
  void remove(const BatchEntry& entry) {
    if (entry.request().op == Op::Get && !key_counts_) {
      --fetch_count_;
    } else {
      remove_tracked(entry);
    }
  }

 private:
  class KeyCounts;

  void remove_tracked(const BatchEntry& entry);

  MemoryPool& memory_;
  size_t fetch_count_ = 0;
  size_t effect_count_ = 0;
  bool has_barrier_ = false;
  // The same counts by key. It exists from the first check that needs it until nothing is in
  // flight.
  PoolPtr<KeyCounts> key_counts_;
};

}  // namespace mcsidecar
