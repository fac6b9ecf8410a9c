// Sends stores so that a failure has the effects that the client's own command would have.
//
// Some stores can only be sent as `ms`, such as a binary add, which needs a CAS value in its reply.
// But an `ms` that the node cannot allocate deletes the existing item, even a lock that another
// client holds. So a value that is too large is never sent, and on a node with evictions disabled
// (-M), where allocation failures are routine, a conditional store avoids `ms` or tests first. On
// other nodes such a failure is rare, and its effect is the same as an eviction.
#pragma once

#include "proxy/upstream/node_context.h"

namespace mcsidecar {

class StoreGuard {
 public:
  explicit StoreGuard(NodeContext& node) : node_(node) {}

  // `store` is an Op::Store, and the node has a connection.
  void send_store(Call& store);

  AsyncScope& scope() const { return node_.scope; }

 private:
  Task<> reject_value(Call& store);
  Task<> send_classic_and_read_cas(Call& store);
  Task<> test_allocation_and_send(Call& store);

  NodeContext& node_;
};

}  // namespace mcsidecar
