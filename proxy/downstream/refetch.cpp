#include "proxy/downstream/refetch.h"

#include "routing/ttl.h"

namespace mcsidecar {

RefetchRules::RefetchRules(const Request& request, Duration age, int64_t unix_time) {
  const int64_t seconds = get_remaining_seconds(request.ttl.value_or(0), unix_time);
  if (seconds != kNoExpiry) time_to_expiry_ = std::chrono::seconds(seconds) - age;
}

bool RefetchRules::merge_replies(const Reply& first, Reply& reply) const {
  // A node's clock advances in whole seconds.
  if (reply.is_miss()) return time_to_expiry_ > 2s;
  // The first attempt took the recache token and changed the access metadata.
  if (first.won && reply.claimed) std::swap(reply.won, reply.claimed);
  if (first.present_fields != 0) {
    reply.was_fetched = first.was_fetched;
    reply.idle_time = first.idle_time;
  }
  return true;
}

}  // namespace mcsidecar
