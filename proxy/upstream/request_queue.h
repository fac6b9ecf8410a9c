// The calls that wait for the next batch to one node.
//
// Gets of the same key are coalesced into one fetch when the batch is taken. So a Get never joins a
// fetch that was sent before it arrived, which could return a value that is too old.
#pragma once

#include <vector>

#include "routing/worker_context.h"

namespace mcsidecar {

// The calls of one batch, in the order that they are sent.
struct NodeBatch {
  IntrusiveList<Call> ordered_calls;  // Everything but Gets, in submission order.
  IntrusiveList<Call> single_gets;    // Gets that need a command each.
  IntrusiveList<Call> merged_gets;    // Gets that can share one get line.
  FieldMask merged_fields = 0;        // The union of the fields of `merged_gets`.
};

class RequestQueue {
 public:
  // Scratch space for coalescing, which the queues of one worker share.
  using HashTable = std::vector<Call*>;

  void push(Call& call);
  bool empty() const { return batch_.ordered_calls.empty() && get_count_ == 0; }

  // Each empties its part of the queue.
  IntrusiveList<Call> take_ordered_calls() { return std::move(batch_.ordered_calls); }
  IntrusiveList<Call> take_gets();
  IntrusiveList<Call> take_all();

  // Coalesces the Gets and moves every call into `batch`. Returns the number of fetches saved.
  size_t take_batch(NodeBatch& batch, HashTable& table);

 private:
  NodeBatch batch_;
  size_t get_count_ = 0;
};

// Sets `call.wire` from the call's request and options.
inline void set_wire_options(Call& call) {
  call.wire.fields = call.fetch_fields();
  call.wire.no_bump = call.request().no_bump || call.options.skip_lru_bump;
}

// Gives the reply of `call` to the calls that were coalesced with it, and completes them.
void complete_coalesced_calls(WorkerContext& worker, Call& call);

// Appends `call`, and those that were coalesced with it, to `calls`.
void split_coalesced_calls(Call& call, IntrusiveList<Call>& calls);

}  // namespace mcsidecar
