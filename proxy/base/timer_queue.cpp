#include "proxy/base/timer_queue.h"

namespace mcsidecar {

void TimerQueue::arm(Timer& timer, Instant due) {
  timer.cancel();
  timer.due_ = due;
  armed_.insert(timer);
}

bool TimerQueue::run_next_due(Instant now) {
  if (next_deadline() > now) return false;
  Timer& timer = *armed_.begin();
  timer.cancel();
  // A copy, because the action may destroy its own timer.
  const std::function<void()> action = timer.action_;
  action();
  return true;
}

}  // namespace mcsidecar
