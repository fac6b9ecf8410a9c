// A histogram of request latency. Bucket bounds double, starting at 50 microseconds.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "proxy/base/time.h"

namespace mcsidecar {

struct LatencyHistogram {
  static constexpr Duration kFirstBound = 50us;
  static constexpr size_t kBoundCount = 16;

  static constexpr Duration get_upper_bound(size_t bucket) {
    return kFirstBound * (int64_t{1} << bucket);
  }

  // Upper bounds are inclusive. The last bucket is unbounded.
  void record(Duration time, uint64_t count) {
    const uint64_t steps = (time - 1ns) / kFirstBound;
    buckets[std::min<size_t>(std::bit_width(steps), kBoundCount)] += count;
    total += time * count;
  }

  void add(const LatencyHistogram& other) {
    for (size_t bucket = 0; bucket <= kBoundCount; ++bucket)
      buckets[bucket] += other.buckets[bucket];
    total += other.total;
  }

  std::array<uint64_t, kBoundCount + 1> buckets{};
  Duration total{};
};

}  // namespace mcsidecar
