// The awaitables for a Task: one call, several calls, a deadline, or free memory.
#pragma once

#include "routing/task.h"

namespace mcsidecar {

// Submits calls that run concurrently. `co_await wait()` resumes when all have completed.
class WaitGroup final : private CompletionHandler {
 public:
  void submit(auto& target, Call& call) {
    ++pending_count_;
    call.push_handler(*this);
    target.submit(call);
  }

  auto wait() {
    struct Awaiter {
      WaitGroup& group;
      bool await_ready() const { return group.pending_count_ == 0; }
      void await_suspend(std::coroutine_handle<> task) { group.task_ = task; }
      void await_resume() {}
    };
    return Awaiter{*this};
  }

 private:
  void on_complete(Call&) override {
    if (--pending_count_ == 0 && task_) std::exchange(task_, {}).resume();
  }

  size_t pending_count_ = 0;
  std::coroutine_handle<> task_;
};

template <typename Target>
class [[nodiscard]] SubmitAwaiter final : private CompletionHandler {
 public:
  SubmitAwaiter(Target& target, Call& call) : target_(target), call_(call) {}

  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> task) {
    task_ = task;
    call_.push_handler(*this);
    target_.submit(call_);
  }
  void await_resume() {}

 private:
  void on_complete(Call&) override { task_.resume(); }

  Target& target_;
  Call& call_;
  std::coroutine_handle<> task_;
};

// `co_await submit_async(target, call)` submits `call` and resumes when it has completed.
template <typename Target>
SubmitAwaiter<Target> submit_async(Target& target, Call& call) {
  return {target, call};
}

// Suspends one task until a deadline or until notify() is called.
class AsyncEvent {
 public:
  explicit AsyncEvent(WorkerContext& worker) : worker_(worker) {}

  auto wait_until(Instant deadline) {
    struct Awaiter : std::suspend_always {
      AsyncEvent& event;
      void await_suspend(std::coroutine_handle<> task) { event.task_ = task; }
    };
    worker_.timers.arm(timer_, deadline);
    return Awaiter{{}, *this};
  }
  auto wait_for(Duration timeout) { return wait_until(worker_.now + timeout); }
  auto wait() { return wait_until(kNever); }

  // Has no effect unless a task is waiting. The task resumes later in this event loop iteration,
  // not inside this call.
  void notify() {
    if (timer_.is_armed()) worker_.timers.arm(timer_, worker_.now);
  }

 private:
  WorkerContext& worker_;
  std::coroutine_handle<> task_;
  Timer timer_{[this] { task_.resume(); }};
};

// For a write that needs a buffer of `bytes` bytes. Completes when that can be allocated, or after
// a timeout. A store is admitted only with space for one such buffer, so one waiter can proceed.
inline Task<> wait_for_memory(const auto& owner, size_t bytes) {
  constexpr Duration kTimeout = 5s;
  WorkerContext& worker = owner.scope().worker;
  // A larger buffer may never fit beside its source.
  if (bytes > worker.memory.limit() / 3) co_return;
  AsyncEvent event(worker);
  const Instant deadline = worker.now + kTimeout;
  while (!worker.memory.can_allocate(bytes) && worker.now < deadline) co_await event.wait_for(1ms);
}

}  // namespace mcsidecar
