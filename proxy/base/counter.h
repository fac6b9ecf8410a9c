// A counter that one thread updates and any thread may read, at the cost of a plain integer.
#pragma once

#include <atomic>
#include <cstdint>

namespace mcsidecar {

class Counter {
 public:
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void operator+=(uint64_t amount) { set(value() + amount); }
  void operator++() { *this += 1; }

 private:
  std::atomic<uint64_t> value_ = 0;
};

}  // namespace mcsidecar
