// Size units, and the limits that several parts of the configuration code share.
#pragma once

#include <cstdint>

#include "proxy/base/time.h"

namespace mcsidecar {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

inline constexpr uint64_t kMinMemoryPerWorker = 4 * kMiB;
inline constexpr uint64_t kMaxWeight = 1'000'000;
// memcached interprets a longer TTL as a Unix timestamp.
inline constexpr Duration kMaxTtl = std::chrono::days(30);

}  // namespace mcsidecar
