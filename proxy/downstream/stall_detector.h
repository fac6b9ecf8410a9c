// Detects a client that has a transfer in progress and moves almost no bytes. Any 64 KiB of
// progress restarts the clock, so a slow client is not stalled, but one that sends a few bytes a
// second is.
#pragma once

#include <algorithm>
#include <cstddef>

#include "proxy/base/time.h"

namespace mcsidecar {

class StallDetector {
 public:
  // `bytes` were transferred, and the transfer is not complete.
  void record_partial_transfer(size_t bytes, Instant now) {
    constexpr size_t kMinProgressBytes = size_t{64} << 10;
    bytes_ += bytes;
    if (since_ != kNever && bytes_ < kMinProgressBytes) return;
    since_ = now;
    bytes_ = 0;
  }
  void record_complete_transfer() { since_ = kNever; }

  bool is_stalled_since(Instant time) const { return since_ <= time; }

 private:
  Instant since_ = kNever;
  size_t bytes_ = 0;
};

}  // namespace mcsidecar
