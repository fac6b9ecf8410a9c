// Invalidation counters that all workers share, for state that they cache locally. Thread-safe.
//
// A cached value is valid only while its generation equals the one read before its fetch was
// submitted. A writer therefore invalidates twice: before it sends the write, and before it
// acknowledges it. Hashes share kSlotCount counters; a collision invalidates an unrelated entry.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace mcsidecar {

class GenerationTable {
 public:
  // `hash` identifies a key or a group of keys.
  void invalidate(uint64_t hash) { ++counters_[hash % kSlotCount]; }
  void invalidate_all() { ++global_counter_; }

  // Counters only increase, so their sum changes whenever either does.
  uint32_t get_generation(uint64_t hash) const {
    return counters_[hash % kSlotCount] + global_counter_;
  }

 private:
  static constexpr size_t kSlotCount = 32768;

  std::vector<std::atomic<uint32_t>> counters_ = std::vector<std::atomic<uint32_t>>(kSlotCount);
  std::atomic<uint32_t> global_counter_ = 0;
};

}  // namespace mcsidecar
