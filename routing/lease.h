// A distributed lock: an empty item that belongs to the first sidecar that adds it. Its key is
// never the app's own, where a placeholder would read as a hit and make the app's add fail.
#pragma once

#include "proxy/base/time.h"
#include "routing/call.h"

namespace mcsidecar {

class Lease {
 public:
  // Node clocks have a resolution of one second, so a TTL of n can expire after just over n - 1.
  Lease(std::string_view key, Duration min_duration)
      : acquire_({.op = Op::Store,
                  .mode = StoreMode::Add,
                  .ttl = std::chrono::ceil<std::chrono::seconds>(min_duration).count() + 1},
                 key, {.skip_invalidation_on_failure = true}) {
    release_.options = acquire_.options;
  }

  // Each returns the call to submit.
  Call& prepare_acquire() {
    acquire_.reset();
    return acquire_;
  }
  Call& prepare_release() { return release_; }

  // The reply to the latest attempt to acquire it.
  const Reply& reply() const { return acquire_.reply(); }
  // False if the node is unreachable, so that a failure blocks no caller.
  bool is_held_elsewhere() const { return reply().status == Status::NotStored; }

 private:
  InternalCall acquire_;
  Request release_request_ = make_delete_request();
  Call release_{release_request_, acquire_.key()};
};

}  // namespace mcsidecar
