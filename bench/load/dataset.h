// The keys, each with its own fixed flags and value, and the seeded choice of which to use next.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "bench/load/options.h"

namespace mcsidecar::bench {

class Dataset {
 public:
  explicit Dataset(const Options& options);

  uint32_t size() const { return static_cast<uint32_t>(keys_.size()); }
  const std::string& key(uint32_t id) const { return keys_[id]; }
  static uint32_t flags(uint32_t id) { return id % 65535 + 1; }
  std::string_view value(uint32_t id) const { return {text_.data() + id, value_size_}; }

  // Returns `count` distinct ids, valid until the next call.
  const std::vector<uint32_t>& pick_ids(uint32_t count);
  // Returns a uniform random number in [0, 1).
  double draw_uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

 private:
  uint32_t pick_id();

  std::vector<std::string> keys_;
  std::string text_;  // Values are overlapping windows on this, so they stay in the CPU's cache.
  size_t value_size_;
  std::vector<double> cumulative_weights_;  // Cumulative; empty when uniform.
  std::vector<bool> is_picked_;
  std::vector<uint32_t> picked_;
  std::mt19937_64 random_{1};
};

}  // namespace mcsidecar::bench
