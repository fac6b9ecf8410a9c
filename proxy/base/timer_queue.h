// The timers of one worker. Arming a timer never allocates, and destroying one cancels it.
#pragma once

#include <boost/intrusive/set.hpp>
#include <functional>

#include "proxy/base/time.h"

namespace mcsidecar {

class Timer : public boost::intrusive::set_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  // Capture one pointer at most: std::function stores that without allocating.
  explicit Timer(std::function<void()> action) : action_(std::move(action)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  bool is_armed() const { return is_linked(); }
  void cancel() { unlink(); }
  Instant due() const { return due_; }
  bool operator<(const Timer& other) const { return due_ < other.due_; }

 private:
  friend class TimerQueue;
  Instant due_;
  std::function<void()> action_;
};

class TimerQueue {
 public:
  void arm(Timer& timer, Instant due);
  Instant next_deadline() const { return armed_.empty() ? kNever : armed_.begin()->due(); }

  // Runs the earliest timer if it is due by `now`.
  bool run_next_due(Instant now);

 private:
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> armed_;
};

}  // namespace mcsidecar
