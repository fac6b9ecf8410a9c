#include "proxy/upstream/node_context.h"

namespace mcsidecar {

void NodeContext::fail(Call& call, Reply reply) {
  ++counters.failures;
  // Never for a conditional write: replaying a failed add could delete another client's lock.
  if (call.request().overwrites() && !call.options.skip_invalidation_on_failure) {
    reply.invalidation_queued = invalidations.add_key(call.key().bytes);
  }
  worker.complete(call, std::move(reply));
}

[[gnu::noinline]] void NodeContext::reject(Call& call) {
  fail(call, {.status = Status::NodeDown});
}

void NodeContext::fail_queued(Status status) {
  IntrusiveList<Call> calls = queue.take_all();
  while (Call* call = calls.take_front()) fail(*call, {.status = status});
}

void NodeContext::mark_down(const CloseReason& reason) {
  health.mark_down(reason);
  fail_queued(Status::NodeDown);
}

}  // namespace mcsidecar
