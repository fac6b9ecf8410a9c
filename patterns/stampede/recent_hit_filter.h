// An approximate set of the keys that had a hit in the last minute. It is direct-mapped, so an
// insertion is one store; collisions cause occasional false negatives and false positives.
#pragma once

#include <array>
#include <cstdint>

#include "proxy/base/time.h"
#include "routing/state_store.h"

namespace mcsidecar {

class RecentHitFilter {
 public:
  void insert(StateKey key, Instant now) { get_slot(key) = {get_tag(key), get_tick(now)}; }
  void erase(StateKey key) { get_slot(key) = {}; }

  bool contains(StateKey key, Instant now) {
    const Slot& slot = get_slot(key);
    return slot.tag == get_tag(key) &&
           static_cast<uint16_t>(get_tick(now) - slot.tick) <= kWindowTicks;
  }

 private:
  struct Slot {
    uint16_t tag = 0;
    uint16_t tick = 0;
  };

  static constexpr uint16_t kWindowTicks = 14;

  // A tick is 2^32 ns, about 4.3 s.
  static uint16_t get_tick(Instant now) {
    return static_cast<uint16_t>(now.time_since_epoch().count() >> 32);
  }
  static uint16_t get_tag(StateKey key) { return static_cast<uint16_t>(key.hash() >> 32) | 1; }
  Slot& get_slot(StateKey key) { return slots_[key.hash() % slots_.size()]; }

  std::array<Slot, 16384> slots_{};
};

}  // namespace mcsidecar
