// Conversions between memcached TTLs (0 is no expiry; over 30 days is a Unix time) and remaining
// seconds.
#pragma once

#include <algorithm>
#include <cstdint>

#include "proxy/protocol/message.h"

namespace mcsidecar {

inline constexpr int64_t kNoExpiry = -1;  // As Reply::ttl reports it.

// 0 means expired already.
inline int64_t get_remaining_seconds(int32_t ttl, int64_t unix_time) {
  if (ttl == 0) return kNoExpiry;
  return std::max<int64_t>(0, ttl > kMaxRelativeTtl ? ttl - unix_time : ttl);
}

inline int32_t make_ttl(int64_t seconds, int64_t unix_time) {
  if (seconds == kNoExpiry) return 0;
  if (seconds == 0) return -1;
  if (seconds > kMaxRelativeTtl) seconds = std::min<int64_t>(seconds + unix_time, INT32_MAX);
  return static_cast<int32_t>(seconds);
}

}  // namespace mcsidecar
