// A coroutine for work that takes several round trips. Its frame comes from the worker's
// MemoryPool.
//
// The first parameter of a Task function (`this`, for a member) must have a scope(), which stays in
// use while the frame exists. A task starts when it is awaited or spawned. A reference parameter
// must outlive the task, and a task must not access a call after completing it.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "routing/worker_context.h"

namespace mcsidecar {

template <typename T>
struct TaskResult {
  void return_value(T value) { *destination = std::move(value); }
  std::optional<T>* destination = nullptr;
};

template <>
struct TaskResult<void> {
  void return_void() {}
};

template <typename T = void>
class [[nodiscard]] Task {
 public:
  class promise_type : public TaskResult<T> {
   public:
    // Always inlined, or GCC reports this template and the plain delete as a mismatched pair.
    template <typename Owner, typename... Args>
    [[gnu::always_inline]] static void* operator new(size_t size, Owner& owner, Args&...) {
      AsyncScope& scope = owner.scope();
      void* block = scope.worker.memory.allocate(sizeof(FramePrefix) + size);
      return new (block) FramePrefix{AsyncScope::Guard(scope)} + 1;
    }
    static void operator delete(void* frame, size_t size) {
      FramePrefix* prefix = static_cast<FramePrefix*>(frame) - 1;
      MemoryPool& memory = prefix->guard.scope().worker.memory;
      prefix->~FramePrefix();
      memory.release(prefix, sizeof(FramePrefix) + size);
    }

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    auto final_suspend() noexcept {
      struct FinalAwaiter : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle self) noexcept {
          const std::coroutine_handle<> continuation = self.promise().continuation_;
          self.destroy();
          return continuation;
        }
      };
      return FinalAwaiter{};
    }
    void unhandled_exception() { std::terminate(); }

   private:
    friend Task;
    struct alignas(std::max_align_t) FramePrefix {
      AsyncScope::Guard guard;
    };
    std::coroutine_handle<> continuation_ = std::noop_coroutine();
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  // A task that has started destroys its own frame when it ends.
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Starts the task without awaiting it.
  void spawn() &&
    requires std::is_void_v<T>
  {
    std::exchange(handle_, {}).resume();
  }

  bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> continuation) {
    handle_.promise().continuation_ = continuation;
    if constexpr (!std::is_void_v<T>) handle_.promise().destination = &result_;
    return std::exchange(handle_, {});
  }
  T await_resume() {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): co_return has set it.
    if constexpr (!std::is_void_v<T>) return std::move(*result_);
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
  std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> result_;
};

}  // namespace mcsidecar
