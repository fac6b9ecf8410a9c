#include "proxy/upstream/upstream.h"

#include "proxy/protocol/binary_support.h"

namespace mcsidecar {

Upstream::Upstream(EngineContext& context, UpstreamResources& resources, const Address& address)
    : resources_(resources), node_(context, resources, address, *this) {}

void Upstream::configure(Duration timeout, const NodeSecurityOptions& security) {
  node_.timeout = timeout;
  if (node_.connection != nullptr) node_.connection->set_timeout(timeout);
  if (security == *node_.security) return;
  node_.security = std::make_shared<NodeSecurityOptions>(security);
  node_.supervisor_event.notify();
}

void Upstream::reconnect() {
  node_.security = std::make_shared<NodeSecurityOptions>(*node_.security);
  node_.supervisor_event.notify();
}

void Upstream::submit(Call& call) {
  ++node_.counters.requests;
  watermark_filter_.submit(call);
}

void Upstream::flush() {
  NodeConnection* connection = node_.connection;
  if (connection == nullptr || node_.has_outdated_connection() ||
      !connection->is_ready_for_batch()) {
    return;
  }
  // Pending invalidations must reach the node first. The supervisor flushes again afterwards.
  if (node_.invalidations.has_pending() ||
      (is_up() && node_.shared->pending_invalidator_count > 0)) {
    return node_.supervisor_event.notify();
  }
  watermark_filter_.apply_new_watermark();
  if (node_.security->is_binary()) reject_unsupported_calls();

  NodeBatch batch;
  node_.counters.coalesced += node_.queue.take_batch(batch, resources_.coalescing_table);
  while (Call* call = batch.ordered_calls.take_front()) {
    call->request().op == Op::Store ? store_guard_.send_store(*call) : connection->submit(*call);
  }
  connection->finish_batch(batch);
}

// The pipeline rejects a client's unsupported request. This handles those that were queued when a
// reload enabled SASL.
void Upstream::reject_unsupported_calls() {
  IntrusiveList<Call> calls = node_.queue.take_all();
  while (Call* call = calls.take_front()) {
    if (const auto support = check_binary_support(call->request(), call->fetch_fields())) {
      node_.queue.push(*call);
    } else {
      node_.fail(*call, Reply::make_error(node_.worker.memory, support.error()));
    }
  }
}

}  // namespace mcsidecar
