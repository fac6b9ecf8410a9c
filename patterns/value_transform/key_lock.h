// An asynchronous FIFO lock on one key, among one worker's tasks. Constructing a KeyLock joins the
// queue, and destroying it releases the lock.
#pragma once

#include "routing/awaitables.h"

namespace mcsidecar {

class KeyLock : public ListHook<KeyLock> {
 public:
  using Queues = std::array<IntrusiveList<KeyLock>, 256>;

  KeyLock(WorkerContext& worker, Queues& queues, StateKey key)
      : queue_(queues[key.hash() % queues.size()]), key_(key), event_(worker) {
    queue_.push_back(*this);
  }
  ~KeyLock() {
    IntrusiveList<KeyLock>::unlink(*this);
    if (KeyLock* next = find_owner()) next->event_.notify();
  }
  KeyLock(const KeyLock&) = delete;
  KeyLock& operator=(const KeyLock&) = delete;

  bool is_acquired() const { return find_owner() == this; }
  // Notified when the lock is acquired.
  AsyncEvent& event() { return event_; }

 private:
  KeyLock* find_owner() const {
    const auto owner = std::ranges::find(queue_, key_, &KeyLock::key_);
    return owner == queue_.end() ? nullptr : &*owner;
  }

  IntrusiveList<KeyLock>& queue_;
  StateKey key_;
  AsyncEvent event_;
};

}  // namespace mcsidecar
