// Hides the items on a node whose CAS value is below its watermark. The watermark is raised when
// the node's pending invalidations have overflowed, so that any older item may be stale. Such an
// item reads as a miss, and is deleted before any command that depends on it.
#pragma once

#include "proxy/upstream/node_context.h"

namespace mcsidecar {

class WatermarkFilter final : private CompletionHandler {
 public:
  explicit WatermarkFilter(NodeContext& node) : node_(node) {}

  // Queues `call` on the node, with a check of the watermark if the node has one.
  void submit(Call& call) {
    (watermark_ | node_.shared->watermark()) == 0 ? node_.submit(call) : check_and_submit(call);
  }

  // Another worker, or a new connection, can raise the watermark while calls are queued.
  void apply_new_watermark() {
    if (node_.shared->watermark() != watermark_) filter_queued_calls();
  }

  AsyncScope& scope() const { return node_.scope; }

 private:
  void check_and_submit(Call& call);
  void submit_filtered(Call& call);
  void filter_queued_calls();
  void on_complete(Call& call) override;
  Task<> delete_stale_then_submit(Call& call);
  bool is_below_watermark(const Reply& reply) const {
    return reply.ok() && reply.cas < node_.shared->watermark();
  }

  NodeContext& node_;
  uint64_t watermark_ = 0;  // The one that the queued calls were filtered with.
};

}  // namespace mcsidecar
