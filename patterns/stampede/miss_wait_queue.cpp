#include "patterns/stampede/miss_wait_queue.h"

namespace mcsidecar {

MissWaitQueue::MissWaitQueue(WorkerContext& worker, RouteCounters& counters, std::string_view key,
                             Instant deadline)
    : worker_(worker), counters_(counters), event_(worker), key_(key) {
  worker.timers.arm(deadline_timer_, deadline);
}

void MissWaitQueue::add_reader(Call& call) {
  if (!has_readers()) event_.notify();
  new_readers_.push_back(call);
  call.client->wait = this;
  call.client->waiting_call = &call;
}

FieldMask MissWaitQueue::start_poll() {
  polled_readers_.splice_back(new_readers_);
  FieldMask fields = 0;
  for (const Call& call : polled_readers_) fields |= call.fetch_fields();
  return fields;
}

bool MissWaitQueue::complete_polled_readers(const Reply& reply) {
  const bool has_any = !polled_readers_.empty();
  Reply shared = reply;
  while (Call* call = polled_readers_.take_front()) {
    ++counters_.wait_hits;
    call->set_reply(call->fetches(kRecacheState) ? shared.copy_for_reader() : shared);
    complete_reader(*call);
  }
  return has_any;
}

uint64_t MissWaitQueue::elect_loader() {
  polled_readers_.splice_back(new_readers_);
  Call* call = polled_readers_.take_front();
  new_readers_.splice_back(polled_readers_);
  if (call == nullptr) return 0;
  complete_reader(*call);
  return call->client->id;
}

void MissWaitQueue::cancel(Call& call) {
  IntrusiveList<Call>::unlink(call);
  ++counters_.wait_misses;
  complete_reader(call);
}

void MissWaitQueue::complete_reader(Call& call) {
  call.client->wait = nullptr;
  worker_.complete(call);
}

void MissWaitQueue::cancel_all() {
  polled_readers_.splice_back(new_readers_);
  while (!polled_readers_.empty()) cancel(polled_readers_.front());
  event_.notify();
}

}  // namespace mcsidecar
