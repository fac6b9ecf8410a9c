#include "proxy/downstream/memory_scheduler.h"

namespace mcsidecar {

namespace {

// A wait fails only if no client at all has been admitted for this long. That is several times what
// the MemoryReclaimer needs to evict replies and close stalled clients.
constexpr Duration kMemoryWaitTimeout = 5s;
constexpr Duration kMaxOvertakingTime = 2s;

}  // namespace

auto MemoryScheduler::Waiter::reserve(size_t bytes) -> Result {
  switch (state_) {
    case State::Queued: return Result::Waiting;
    case State::TimedOut: state_ = State::Idle; return Result::TimedOut;
    case State::Granted:
      state_ = State::Idle;
      scheduler_.reserved_bytes_ += bytes - bytes_;
      return Result::Reserved;
    case State::Idle: break;
  }
  if (scheduler_.reserve_if_admitted(bytes, scheduler_.reserved_bytes_) ||
      scheduler_.reserve_out_of_order(bytes)) {
    return Result::Reserved;
  }
  if (!scheduler_.has_waiters()) scheduler_.last_dequeue_time_ = scheduler_.context_.worker.now;
  state_ = State::Queued;
  bytes_ = bytes;
  enqueue_time_ = scheduler_.context_.worker.now;
  // Small values have a part of the limit of their own, so they do not wait behind large ones.
  IntrusiveList<Waiter>& waiters = scheduler_.waiters_;
  bytes <= MemoryPool::kMaxSmallSize ? waiters.push_front(*this) : waiters.push_back(*this);
  return Result::Waiting;
}

void MemoryScheduler::Waiter::cancel() {
  if (std::exchange(state_, State::Idle) == State::Granted) scheduler_.release(bytes_);
  unlink();
}

bool MemoryScheduler::can_admit(size_t bytes, size_t competing_bytes) const {
  if (bytes <= MemoryPool::kMaxSmallSize || !has_values_in_flight()) {
    return memory_.can_allocate(bytes);
  }
  return memory_.used() + competing_bytes + bytes <= memory_.limit() / 2;
}

bool MemoryScheduler::try_reserve(size_t bytes) {
  return reserve_if_admitted(bytes, reserved_bytes_ + estimated_bytes_);
}

bool MemoryScheduler::reserve_if_admitted(size_t bytes, size_t competing_bytes) {
  const bool would_overtake = has_waiters() && bytes > MemoryPool::kMaxSmallSize;
  if (would_overtake || !can_admit(bytes, competing_bytes)) return false;
  reserved_bytes_ += bytes;
  return true;
}

// A value of up to 1/128 of the limit bypasses the queue, which advances slowly while stalled
// clients are being closed. The bypass stops if the queue has not advanced for kMaxOvertakingTime,
// because its first waiter may need all other values to complete.
bool MemoryScheduler::reserve_out_of_order(size_t bytes) {
  if (bytes > memory_.limit() / 128 || !memory_.can_allocate(reserved_bytes_ + bytes) ||
      (has_waiters() && context_.worker.now - last_dequeue_time_ > kMaxOvertakingTime)) {
    return false;
  }
  reserved_bytes_ += bytes;
  return true;
}

bool MemoryScheduler::wake_waiters() {
  const Instant now = context_.worker.now;
  bool has_woken = false;
  for (; has_waiters(); has_woken = true) {
    Waiter& waiter = waiters_.front();
    if (has_values_in_flight()) last_progress_time_ = now;
    if (can_admit(waiter.bytes_, reserved_bytes_)) {
      waiter.state_ = Waiter::State::Granted;
      reserved_bytes_ += waiter.bytes_;
      last_progress_time_ = now;
    } else if (now - std::max(last_progress_time_, waiter.enqueue_time_) >= kMemoryWaitTimeout) {
      waiter.state_ = Waiter::State::TimedOut;
    } else {
      break;
    }
    waiters_.pop_front();
    last_dequeue_time_ = now;
    context_.sessions_to_flush.push_back_once(waiter.session_);
  }
  return has_woken;
}

}  // namespace mcsidecar
