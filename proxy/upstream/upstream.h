// One worker's Node for one memcached server. Calls accumulate in a queue during an event loop
// iteration and are sent as one batch: first the writes in order, then the Gets, coalesced.
//
//   Upstream -> WatermarkFilter -> RequestQueue -> StoreGuard -> NodeConnection
//
// NodeSupervisor provides the connection, and NodeHealth decides which calls are admitted.
#pragma once

#include "proxy/upstream/node_supervisor.h"
#include "proxy/upstream/store_guard.h"
#include "proxy/upstream/watermark_filter.h"
#include "routing/node.h"

namespace mcsidecar {

class Upstream final : public Node, private Flushable {
 public:
  // Call configure() before the event loop continues.
  Upstream(EngineContext& context, UpstreamResources& resources, const Address& address);

  void submit(Call& call) override;
  bool is_up() const override { return node_.health.is_up(); }
  WallTime down_since() const override { return node_.health.down_since(); }
  bool was_connected_since(WallTime time) const override {
    return supervisor_.was_connected_since(time);
  }
  bool preserves_order() const override {
    // Without a connection, the node's settings are not known.
    return node_.shared->watermark() == 0 && node_.connection != nullptr &&
           node_.info.has_evictions;
  }
  size_t item_limit() const override { return node_.info.item_limit; }
  std::optional<std::vector<std::string>> get_pending_invalidations() const override {
    return node_.invalidations.get_keys();
  }

  // A change of the security options replaces the connection.
  void configure(Duration timeout, const NodeSecurityOptions& security);
  // Replaces the connection once it is idle. The queue and the health state are unaffected.
  void reconnect();
  // Fails every call and stops. It may be destroyed once its scope is not in use.
  void retire() { supervisor_.retire(); }

  const Address& address() const { return node_.address; }
  AsyncScope& scope() { return node_.scope; }
  const NodeCounters& counters() const { return node_.counters; }
  const PendingInvalidations& invalidations() const { return node_.invalidations; }

 private:
  void flush() override;
  void reject_unsupported_calls();

  UpstreamResources& resources_;
  NodeContext node_;
  WatermarkFilter watermark_filter_{node_};
  StoreGuard store_guard_{node_};
  NodeSupervisor supervisor_{node_};
};

}  // namespace mcsidecar
