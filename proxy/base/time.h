// Time types. The engine and the layers below it receive the time as input and read no clock.
#pragma once

#include <chrono>

namespace mcsidecar {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;
using WallTime = std::chrono::system_clock::time_point;
using namespace std::chrono_literals;

inline constexpr Instant kNever = Instant::max();

inline double to_seconds(Duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace mcsidecar
