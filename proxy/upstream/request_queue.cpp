#include "proxy/upstream/request_queue.h"

#include <bit>

#include "proxy/protocol/node/text_node_codec.h"

namespace mcsidecar {

namespace {

// Fetching the value, taking the recache token and bumping the item each have effects that another
// reader did not ask for. The other fields only add to the reply.
bool can_coalesce(const Call& first, const Call& second) {
  return first.key().hash == second.key().hash &&
         ((first.wire.fields ^ second.wire.fields) & (kValue | kRecacheState)) == 0 &&
         first.wire.no_bump == second.wire.no_bump && first.key().bytes == second.key().bytes;
}

// Leaves one call in `gets` for each fetch, with the others linked to it. Returns their number.
size_t coalesce_gets(IntrusiveList<Call>& gets, size_t max_count, RequestQueue::HashTable& table) {
  if (max_count < 2 || gets.empty()) return 0;
  table.assign(std::bit_ceil(max_count * 4), nullptr);
  const size_t mask = table.size() - 1;
  size_t coalesced_count = 0;
  for (auto next = gets.begin(); next != gets.end();) {
    Call& get = *next++;
    size_t slot = (get.key().hash >> 24) & mask;
    while (table[slot] != nullptr && !can_coalesce(*table[slot], get)) slot = (slot + 1) & mask;
    Call* first = table[slot];
    if (first == nullptr) {
      table[slot] = &get;
      continue;
    }
    IntrusiveList<Call>::unlink(get);
    first->wire.fields |= get.wire.fields;
    get.next_coalesced = std::exchange(first->next_coalesced, &get);
    ++coalesced_count;
  }
  return coalesced_count;
}

}  // namespace

void RequestQueue::push(Call& call) {
  if (call.request().op != Op::Get) return batch_.ordered_calls.push_back(call);
  ++get_count_;
  set_wire_options(call);
  if (!is_mergeable_get(call)) return batch_.single_gets.push_back(call);
  batch_.merged_fields |= call.wire.fields;
  batch_.merged_gets.push_back(call);
}

IntrusiveList<Call> RequestQueue::take_gets() {
  batch_.single_gets.splice_back(batch_.merged_gets);
  batch_.merged_fields = 0;
  get_count_ = 0;
  return std::move(batch_.single_gets);
}

IntrusiveList<Call> RequestQueue::take_all() {
  IntrusiveList<Call> gets = take_gets();
  batch_.ordered_calls.splice_back(gets);
  return take_ordered_calls();
}

size_t RequestQueue::take_batch(NodeBatch& batch, HashTable& table) {
  batch.ordered_calls.splice_back(batch_.ordered_calls);
  batch.single_gets.splice_back(batch_.single_gets);
  batch.merged_gets.splice_back(batch_.merged_gets);
  batch.merged_fields = std::exchange(batch_.merged_fields, 0);
  const size_t get_count = std::exchange(get_count_, 0);
  return coalesce_gets(batch.single_gets, get_count, table) +
         coalesce_gets(batch.merged_gets, get_count, table);
}

void complete_coalesced_calls(WorkerContext& worker, Call& call) {
  Reply reply = call.reply();
  reply.claimed |= std::exchange(reply.won, false);  // Only `call` gets the recache token.
  for (Call* previous = &call; previous->next_coalesced != nullptr;) {
    Call& next = *std::exchange(previous->next_coalesced, nullptr);
    next.set_reply(reply);
    next.set_raw_header_size(call.raw_header_size());
    worker.complete(next);
    previous = &next;
  }
}

void split_coalesced_calls(Call& call, IntrusiveList<Call>& calls) {
  for (Call* next = &call; next != nullptr; next = std::exchange(next->next_coalesced, nullptr)) {
    calls.push_back(*next);
  }
}

}  // namespace mcsidecar
