// The reads on one worker that wait for one missing key. At the deadline each completes with its
// miss, even if a poll of the node is still in flight.
#pragma once

#include "proxy/stats/route_counters.h"
#include "routing/awaitables.h"

namespace mcsidecar {

class MissWaitQueue final : private CancellableWait {
 public:
  // The bytes of `key` must outlive the queue.
  MissWaitQueue(WorkerContext& worker, RouteCounters& counters, std::string_view key,
                Instant deadline);

  // `call` has missed, and its client may wait.
  void add_reader(Call& call);

  // Call it before each poll of the key. Returns the fields that the readers need.
  FieldMask start_poll();
  // Completes the readers that were added before that poll started; a later one might need a newer
  // value. Returns true if there were any.
  bool complete_polled_readers(const Reply& reply);
  // Completes the oldest reader with its miss, so that its client loads the value. Returns that
  // client's id, or 0 if there is no reader.
  uint64_t elect_loader();

  std::string_view key() const { return key_; }
  bool has_readers() const { return !polled_readers_.empty() || !new_readers_.empty(); }
  bool has_timed_out() const { return !deadline_timer_.is_armed(); }
  // Notified when the first reader is added and at the deadline.
  AsyncEvent& event() { return event_; }

 private:
  void cancel(Call& call) override;
  void complete_reader(Call& call);
  void cancel_all();

  WorkerContext& worker_;
  RouteCounters& counters_;
  IntrusiveList<Call> polled_readers_;
  IntrusiveList<Call> new_readers_;
  AsyncEvent event_;
  Timer deadline_timer_{[this] { cancel_all(); }};
  std::string_view key_;
};

}  // namespace mcsidecar
