// Finds the most requested keys of one worker, in fixed memory.
//
// Requests are sampled: every one at light load, and about one in 64 at heavy load. A new key
// replaces the smallest of eight counters and inherits its weight (the Space-Saving algorithm), so
// a key whose weight exceeds the noise is never evicted. Weights decay by a factor of e every 10 s.
#pragma once

#include <array>
#include <random>
#include <string>
#include <vector>

#include "proxy/base/time.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

struct HotKey {
  std::string key;  // Any bytes.
  double rate;      // Reads and writes a second, estimated.
};

class HotKeyTracker {
 public:
  void record_request(const HashedKey& key, Instant now) {
    if (--requests_until_sample_ == 0) record_sample(key, now);
  }

  // Sorted by rate, descending. Keys with only one or two recent samples are omitted.
  std::vector<HotKey> get_hottest_keys(size_t count, Instant now) const;

 private:
  static constexpr size_t kWayCount = 8;
  static constexpr size_t kSlotCount = 256;

  struct KeyCounter {
    uint64_t hash = 0;
    float weight = 0;
    float inherited_weight = 0;  // The part of `weight` that evicted keys contributed.
  };
  struct KeySlot {
    Instant insertion_time;
    Key key;
  };

  void record_sample(const HashedKey& key, Instant now);
  void decay_counters(Instant now);

  uint32_t requests_until_sample_ = 1;
  uint32_t sample_interval_ = 1;  // The number of requests that the next sample represents.
  uint32_t mean_sample_interval_ = 1;
  uint32_t requests_since_decay_ = 0;
  Instant decayed_at_;
  std::minstd_rand random_;
  std::array<KeyCounter, kSlotCount> counters_{};
  std::array<KeySlot, kSlotCount> key_slots_;
};

}  // namespace mcsidecar
