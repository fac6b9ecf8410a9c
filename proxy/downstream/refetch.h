// The rules for repeating a fetch whose value was discarded for lack of memory.
#pragma once

#include "proxy/base/time.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

// A fetch that sets a TTL can expire its own item. `age` is the time since it was received.
class RefetchRules {
 public:
  RefetchRules(const Request& request, Duration age, int64_t unix_time);

  // Whether the item will outlive a wait for memory.
  bool is_repeatable() const { return time_to_expiry_ > 10s; }

  // Completes `reply` with what only the `first` attempt could observe. Returns false if `reply`
  // is a miss that the first attempt may have caused.
  bool merge_replies(const Reply& first, Reply& reply) const;

 private:
  Duration time_to_expiry_ = Duration::max();
};

}  // namespace mcsidecar
