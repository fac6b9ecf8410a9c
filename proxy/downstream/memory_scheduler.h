// Admission control for large values, among one worker's clients.
//
// A value of known size, which is a store's or a refetched one, needs a reservation. Reservations
// and the memory in use may fill half of the limit together, which leaves space for values that
// arrive without one. A value that does not fit there is admitted when nothing else is in flight
// and it can be allocated. Clients that cannot be admitted wait in FIFO order.
//
// A first fetch has only an estimate of its size. Estimates limit how far clients fetch ahead, but
// not reservations: a fetch can be in flight for long, on a frozen node or while it waits for a
// store.
#pragma once

#include "proxy/worker/engine_context.h"

namespace mcsidecar {

class MemoryScheduler {
 public:
  // One entry of the wait queue. Its session is flushed when the wait ends.
  class Waiter : public ListHook<Waiter> {
   public:
    enum class Result : uint8_t { Reserved, Waiting, TimedOut };

    Waiter(MemoryScheduler& scheduler, Flushable& session)
        : scheduler_(scheduler), session_(session) {}
    ~Waiter() { cancel(); }

    // After Waiting, every flush of the session must call it again or call cancel(). Otherwise a
    // grant is held without use.
    Result reserve(size_t bytes);
    void cancel();

   private:
    friend MemoryScheduler;
    enum class State : uint8_t { Idle, Queued, Granted, TimedOut };

    MemoryScheduler& scheduler_;
    Flushable& session_;
    State state_ = State::Idle;
    size_t bytes_ = 0;
    Instant enqueue_time_;
  };

  explicit MemoryScheduler(EngineContext& context)
      : context_(context), memory_(context.worker.memory) {}

  // For a fetch that is not a client's oldest. It counts estimates too, and fails instead of
  // waiting.
  bool try_reserve(size_t bytes);
  void release(size_t bytes) { reserved_bytes_ -= bytes; }
  void convert_to_estimate(size_t bytes) {
    release(bytes);
    estimated_bytes_ += bytes;
  }
  void release_estimate(size_t bytes) { estimated_bytes_ -= bytes; }

  // Ends the waits that can end now. Returns true if there were any.
  bool wake_waiters();
  bool has_waiters() const { return !waiters_.empty(); }
  // The first waiter can proceed only if memory is reclaimed from other clients.
  bool is_blocked() const { return has_waiters() && !has_values_in_flight(); }

 private:
  bool has_values_in_flight() const { return reserved_bytes_ + estimated_bytes_ > 0; }
  bool can_admit(size_t bytes, size_t competing_bytes) const;
  bool reserve_if_admitted(size_t bytes, size_t competing_bytes);
  bool reserve_out_of_order(size_t bytes);

  EngineContext& context_;
  const MemoryPool& memory_;
  IntrusiveList<Waiter> waiters_;
  size_t reserved_bytes_ = 0;
  size_t estimated_bytes_ = 0;
  Instant last_progress_time_;
  Instant last_dequeue_time_;  // Or when the queue stopped being empty.
};

}  // namespace mcsidecar
