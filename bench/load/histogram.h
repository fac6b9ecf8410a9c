// Latencies in nanoseconds, kept to within 1% in a fixed table.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace mcsidecar::bench {

class Histogram {
 public:
  void add(uint64_t value) {
    uint64_t shift = std::max<uint64_t>(std::bit_width(value), kBits) - kBits;
    ++counts_[(shift << kBits) + (value >> shift)];
    ++total_;
  }

  uint64_t total() const { return total_; }

  // Returns the smallest value that `fraction` of the samples do not exceed.
  uint64_t get_quantile(double fraction) const {
    uint64_t cumulative_count = 0;
    for (size_t i = 0; i < counts_.size(); ++i) {
      cumulative_count += counts_[i];
      if (static_cast<double>(cumulative_count) >= fraction * static_cast<double>(total_)) {
        return (i % (1U << kBits)) << (i >> kBits);
      }
    }
    return 0;
  }

 private:
  static constexpr uint64_t kBits = 8;
  std::array<uint64_t, size_t{64} << kBits> counts_{};
  uint64_t total_ = 0;
};

}  // namespace mcsidecar::bench
