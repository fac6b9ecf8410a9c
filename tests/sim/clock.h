// The simulated clock and the random number generator. They are the simulation's only sources of
// time and randomness, so a seed determines the whole run.
#pragma once

#include <algorithm>
#include <format>
#include <functional>
#include <print>
#include <random>
#include <vector>

#include "proxy/base/format.h"
#include "proxy/base/time.h"

namespace mcsidecar::sim {

using Time = Duration;  // Elapsed since the start of the run.
inline constexpr Time kForever = 1000h;
inline constexpr std::chrono::seconds kUnixStart{1'800'000'000};

inline double to_milliseconds(Time time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

class Random {
 public:
  explicit Random(uint64_t seed) : generator_(seed) {}

  uint64_t next_uint64() { return generator_(); }
  // Uniform in [0, bound).
  size_t next_index(size_t bound) { return next_uint64() % bound; }
  // True with probability 1 / `denominator`.
  bool one_in(size_t denominator) { return next_index(denominator) == 0; }
  // Uniform in [0, max_duration].
  Duration next_duration(Duration max_duration) {
    return Duration(next_index(static_cast<size_t>(max_duration.count()) + 1));
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[next_index(choices.size())];
  }

 private:
  std::mt19937_64 generator_;
};

// A discrete-event scheduler. Time advances only in run_until().
class Clock {
 public:
  Time now() const { return now_; }

  // Actions with equal `due` run in insertion order. A `due` in the past is treated as now.
  void schedule_at(Time due, std::function<void()> action) {
    events_.push_back({std::max(due, now_), next_sequence_number_++, std::move(action)});
    std::ranges::push_heap(events_, kIsLater);
  }
  void schedule_after(Duration delay, std::function<void()> action) {
    schedule_at(now_ + delay, std::move(action));
  }

  void run_until(Time end) {
    while (!events_.empty() && events_.front().due <= end) {
      std::ranges::pop_heap(events_, kIsLater);
      const Event event = std::move(events_.back());
      events_.pop_back();
      now_ = event.due;
      event.action();
    }
    now_ = end;
  }

  template <typename... Args>
  void trace(std::format_string<const Args&...> format, const Args&... args) const {
    if (!is_tracing) return;
    std::println("{:10.3f} {}", to_milliseconds(now_), format_string(format, args...));
  }

  bool is_tracing = false;

 private:
  struct Event {
    Time due;
    uint64_t sequence_number;
    std::function<void()> action;
  };
  static constexpr auto kIsLater = [](const Event& first, const Event& second) {
    return first.due != second.due ? first.due > second.due
                                   : first.sequence_number > second.sequence_number;
  };

  Time now_{};
  uint64_t next_sequence_number_ = 0;
  std::vector<Event> events_;
};

}  // namespace mcsidecar::sim
