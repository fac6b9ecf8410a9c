// The state of one node on one worker, which the parts of an Upstream share.
#pragma once

#include "proxy/upstream/node_handshake.h"
#include "proxy/upstream/node_health.h"
#include "proxy/upstream/pending_invalidations.h"
#include "routing/awaitables.h"

namespace mcsidecar {

// What all of a worker's upstreams share.
struct UpstreamResources {
  InvalidationBudget invalidation_budget;
  RequestQueue::HashTable coalescing_table;
};

struct NodeContext {
  NodeContext(EngineContext& engine_context, UpstreamResources& resources, Address node_address,
              Flushable& flushable)
      : engine(engine_context),
        worker(engine.worker),
        address(std::move(node_address)),
        shared(engine.shared.get_node_state(address.text())),
        invalidations(resources.invalidation_budget, *shared),
        sender_(flushable) {}

  // Queues `call` for the next batch, or fails it if the node's health does not admit it.
  void submit(Call& call) {
    if (!health.admits(call)) return reject(call);
    engine.nodes_to_flush.push_back_once(sender_);
    queue.push(call);
  }
  void schedule_flush() {
    if (!queue.empty()) engine.nodes_to_flush.push_back_once(sender_);
  }

  // Completes `call` with an error, and queues an invalidation of its key if it is a set or delete.
  void fail(Call& call, Reply reply);
  void fail_queued(Status status);
  void mark_down(const CloseReason& reason);

  bool has_outdated_connection() const {
    return connection != nullptr && connection->security() != security;
  }

  EngineContext& engine;
  WorkerContext& worker;
  AsyncScope scope{worker};
  const Address address;
  const std::shared_ptr<SharedNodeState> shared;
  Duration timeout{};
  // For new connections. A connection with another pointer is outdated, even if the values match.
  std::shared_ptr<const NodeSecurityOptions> security = std::make_shared<NodeSecurityOptions>();

  NodeCounters counters;
  NodeHealth health{worker, address, *shared, counters};
  NodeInfo info;  // From the latest handshake.
  RequestQueue queue;
  PendingInvalidations invalidations;
  NodeConnection* connection = nullptr;  // The one that carries the queue, if any.
  AsyncEvent supervisor_event{worker};   // Wakes the NodeSupervisor.

 private:
  void reject(Call& call);

  Flushable& sender_;
};

}  // namespace mcsidecar
