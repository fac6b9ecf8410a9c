// What all code on one worker thread shares: memory, timers, the time, a random generator and the
// queue of completed calls. Not thread-safe.
#pragma once

#include <random>

#include "proxy/base/memory_pool.h"
#include "proxy/base/timer_queue.h"
#include "routing/call.h"
#include "routing/state_store.h"

namespace mcsidecar {

class WorkerContext {
 public:
  WorkerContext(size_t memory_limit, uint64_t seed) : memory(memory_limit), random_(seed) {}

  // Queues `call` for its next completion handler.
  void complete(Call& call) { completed_calls_.push_back(call); }
  void complete(Call& call, Reply reply) {
    call.set_reply(std::move(reply));
    complete(call);
  }
  void complete(Call& call, Status status) { complete(call, Reply{.status = status}); }

  // Runs the handlers of all completed calls. Returns false if there were none.
  bool run_completions() {
    if (completed_calls_.empty()) return false;
    while (Call* call = completed_calls_.take_front()) call->invoke_next_handler();
    return true;
  }

  uint64_t next_random() { return random_(); }
  int64_t unix_time() const {
    return std::chrono::floor<std::chrono::seconds>(wall_time.time_since_epoch()).count();
  }

  MemoryPool memory;
  TimerQueue timers;
  Instant now;
  WallTime wall_time;
  // Tables that all routes share, keyed by StateKey, so that memory does not grow with their count.
  StateStore shared_tables;

 private:
  IntrusiveList<Call> completed_calls_;
  std::mt19937_64 random_;
};

// Counts the in-flight users of a group of objects, such as the routes of one configuration. The
// objects may be destroyed only while the count is zero.
class AsyncScope {
 public:
  // Counts as one user while it exists.
  class Guard {
   public:
    explicit Guard(AsyncScope& scope) : scope_(scope) { ++scope_.user_count_; }
    ~Guard() { --scope_.user_count_; }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

    AsyncScope& scope() const { return scope_; }

   private:
    AsyncScope& scope_;
  };

  explicit AsyncScope(WorkerContext& context) : worker(context) {}

  bool is_in_use() const { return user_count_ > 0; }

  WorkerContext& worker;

 private:
  size_t user_count_ = 0;
};

}  // namespace mcsidecar
