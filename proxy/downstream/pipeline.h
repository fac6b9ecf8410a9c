// One client's batches, from parsing until their replies are encoded. It submits their entries to
// the routes as the OrderingTracker allows, returns the replies in order, and bounds their memory.
//
// Memory pressure delays a fetch but does not change its result. A value that cannot be buffered is
// discarded, and the entry is deferred: it is submitted again with a reservation of the value's
// size. The oldest entry waits in the MemoryScheduler's queue for that; since its reply can be
// written at once, every client makes progress. A fetch that cannot be repeated reserves the size
// of the largest item in advance.
#pragma once

#include "proxy/downstream/memory_scheduler.h"
#include "proxy/downstream/ordering_tracker.h"
#include "proxy/downstream/refetch.h"
#include "proxy/downstream/reply_writer.h"
#include "proxy/worker/route_table.h"

namespace mcsidecar {

class Pipeline final : private CompletionHandler {
 public:
  // `session` is flushed whenever an entry completes.
  Pipeline(EngineContext& context, MemoryScheduler& scheduler, Flushable& session,
           ReplyWriter& writer, uint64_t client_id);

  // How many entries, and how many bytes of values, the next batch may have.
  struct Capacity {
    size_t entry_count;
    size_t value_bytes;
  };
  Capacity get_capacity() const;

  // Takes a non-empty batch. Its entries start at the next submit_entries().
  void add_batch(PoolPtr<RequestBatch> batch);
  // Submits the deferred entries and then the queued ones, until one must wait.
  void submit_entries();
  // Encodes the replies of the oldest complete entries, until the writer is full.
  void encode_replies();

  // Ends a read's wait for another client, because more commands follow it or the client is gone.
  void cancel_wait();
  // Frees the values of complete entries by deferring them.
  void evict_replies();

  AsyncScope& scope() const { return route_table_->scope(); }
  ClientContext& client() { return client_; }
  bool empty() const { return size_ == 0; }
  bool has_fetches() const;
  // The size of the values in its requests and replies.
  size_t buffered_bytes() const { return buffered_bytes_; }

 private:
  using State = BatchEntry::State;

  void detect_multigets(const RequestBatch& batch);
  bool bind_route_table();
  void submit_queued_entries();
  bool submit_deferred_entries();
  bool resolve_route(BatchEntry& entry);
  bool check_route(BatchEntry& entry) const;
  bool reserve_for_first_fetch(BatchEntry& entry);
  bool reserve_memory(BatchEntry& entry, size_t bytes);
  void start(BatchEntry& entry);
  Task<> refetch(BatchEntry& entry);
  void complete_locally(BatchEntry& entry, Reply reply);

  void on_complete(Call& call) override;
  bool exceeds_quota(const BatchEntry& entry) const;
  void update_memory_use(BatchEntry& entry);
  void complete_and_release_value(BatchEntry& entry);
  void mark_complete(BatchEntry& entry);
  bool is_evictable(const BatchEntry& entry) const;
  RefetchRules make_refetch_rules(const BatchEntry& entry) const;
  void defer(BatchEntry& entry);
  void evict(BatchEntry& entry);
  void defer_outdated_gets(const BatchEntry& refetched);
  void apply_error_policy(BatchEntry& entry) const;
  size_t compute_byte_quota() const;
  size_t compute_window() const;

  EngineContext& context_;
  WorkerContext& worker_;
  MemoryScheduler& scheduler_;
  Flushable& session_;
  ReplyWriter& writer_;
  ClientContext client_;
  OrderingTracker ordering_;
  MemoryScheduler::Waiter memory_waiter_;

  IntrusiveList<RequestBatch> batches_;
  BatchEntry* oldest_entry_ = nullptr;
  BatchEntry* next_queued_entry_ = nullptr;
  // The table that the entries in flight point into, and its guard.
  RouteTable* route_table_ = nullptr;
  std::optional<AsyncScope::Guard> route_table_guard_;

  uint32_t size_ = 0;  // Of the entries that are not encoded yet.
  uint32_t running_count_ = 0;
  uint32_t published_running_count_ = 0;  // Its part of EngineContext::running_entry_count.
  uint32_t deferred_count_ = 0;
  uint32_t encoded_since_idle_ = 0;
  bool has_queued_effects_ = false;
  bool has_read_since_idle_ = false;
  bool follows_quiet_read_ = false;
  size_t buffered_bytes_ = 0;
  size_t reserved_bytes_ = 0;
  size_t estimated_value_size_ = 0;  // Rises immediately and decays slowly.
};

}  // namespace mcsidecar
