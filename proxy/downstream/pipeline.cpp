#include "proxy/downstream/pipeline.h"

#include "proxy/downstream/outcome_counter.h"
#include "proxy/protocol/binary_support.h"
#include "routing/awaitables.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

// Reply sizes are unknown in advance, so the window grows as replies are encoded.
constexpr uint32_t kInitialWindow = 128;
constexpr uint32_t kMaxWindow = 512;
constexpr uint32_t kHighWatermarkWindow = 16;
// A client can always send the command that cancels its waiting read.
constexpr uint32_t kMinWindow = 2;
// The coroutine frames of a read through a deep chain.
constexpr size_t kPatternBytesPerEntry = 4096;
constexpr size_t kMaxByteQuota = size_t{4} << 20;
// Each refetch doubles its reservation, so the last ones run with all available memory.
constexpr uint8_t kMaxRefetchCount = 24;

}  // namespace

Pipeline::Pipeline(EngineContext& context, MemoryScheduler& scheduler, Flushable& session,
                   ReplyWriter& writer, uint64_t client_id)
    : context_(context),
      worker_(context.worker),
      scheduler_(scheduler),
      session_(session),
      writer_(writer),
      client_{.id = client_id},
      ordering_(worker_.memory),
      memory_waiter_(scheduler, session) {}

size_t Pipeline::compute_byte_quota() const {
  return std::min(kMaxByteQuota, worker_.memory.limit() / 16);
}

Pipeline::Capacity Pipeline::get_capacity() const {
  const size_t quota = compute_byte_quota();
  if (next_queued_entry_ != nullptr || deferred_count_ > 0 || buffered_bytes_ >= quota) return {};
  const size_t window = compute_window();
  return {window - std::min<size_t>(size_, window), quota - buffered_bytes_};
}

// Patterns allocate while an entry runs, and cannot be refused then. So each running entry counts
// as if it had already allocated kPatternBytesPerEntry.
size_t Pipeline::compute_window() const {
  const MemoryPool& memory = worker_.memory;
  const size_t committed = memory.used() + context_.running_entry_count * kPatternBytesPerEntry;
  if (committed >= memory.limit() || !memory.can_allocate(0)) return kMinWindow;
  const size_t free_bytes = memory.high_watermark() - std::min(committed, memory.high_watermark());
  return std::clamp<size_t>(size_ + free_bytes / kPatternBytesPerEntry, kHighWatermarkWindow,
                            std::min(kInitialWindow + encoded_since_idle_, kMaxWindow));
}

bool Pipeline::has_fetches() const {
  return std::ranges::any_of(batches_, &RequestBatch::has_fetches);
}

void Pipeline::add_batch(PoolPtr<RequestBatch> batch) {
  if (empty()) {
    encoded_since_idle_ = 0;
    has_read_since_idle_ = follows_quiet_read_ = false;
    ++context_.waiting_client_count;
    oldest_entry_ = batch->first_entry();
  } else {
    batches_.back().last_entry()->next = batch->first_entry();
  }
  detect_multigets(*batch);
  if (next_queued_entry_ == nullptr) next_queued_entry_ = batch->first_entry();
  size_ += batch->size();
  buffered_bytes_ += batch->value_bytes();
  has_queued_effects_ |= batch->has_effects();
  batches_.push_back(*batch.release());
}

// Binary and meta clients send a multiget as a run of quiet reads. Only a single-key read, with no
// other read before it and no command after it, may wait for another client.
void Pipeline::detect_multigets(const RequestBatch& batch) {
  Command* previous = empty() ? nullptr : batches_.back().last_entry()->command;
  batch.visit_commands([&](Command& command) {
    const bool is_read = command.request.is_read();
    if (is_read && follows_quiet_read_) {
      command.reply_context.in_multiget = previous->reply_context.in_multiget = true;
    }
    follows_quiet_read_ = is_read && command.reply_context.quiet;
    previous = &command;
    if (command.request.op == Op::None) return;
    cancel_wait();
    client_.may_wait =
        is_read && !std::exchange(has_read_since_idle_, true) && !command.reply_context.in_multiget;
  });
  // Consecutive get lines share a Command, so the loop above saw only the first of them.
  if (!client_.may_wait || batch.size() == 1) return;
  size_t read_count = 0;
  for (const BatchEntry* entry = batch.first_entry(); entry != nullptr; entry = entry->next) {
    if (entry->request().is_read() && ++read_count > 1) return cancel_wait();
  }
}

void Pipeline::cancel_wait() {
  client_.may_wait = false;
  if (client_.wait != nullptr) client_.wait->cancel(*client_.waiting_call);
}

void Pipeline::submit_entries() {
  const bool can_submit =
      !empty() && bind_route_table() && (deferred_count_ == 0 || submit_deferred_entries());
  if (can_submit && next_queued_entry_ != nullptr) submit_queued_entries();
  context_.running_entry_count -= std::exchange(published_running_count_, running_count_);
  context_.running_entry_count += running_count_;
}

// Moves the pipeline to the current route table. Returns false if entries are still running on an
// older one, which a new entry could overtake.
bool Pipeline::bind_route_table() {
  if (route_table_ == context_.route_table) return true;
  if (running_count_ > 0) {
    memory_waiter_.cancel();
    return false;
  }
  route_table_ = context_.route_table;
  for (BatchEntry* entry = oldest_entry_; entry != next_queued_entry_; entry = entry->next) {
    if (entry->route != nullptr) entry->route = route_table_->find_route(entry->key().bytes);
  }
  route_table_guard_.emplace(route_table_->scope());
  return true;
}

void Pipeline::submit_queued_entries() {
  // These are decided once for the whole batch.
  const bool needs_ordering = has_queued_effects_ || !ordering_.admits_all_gets();
  const bool may_need_reservations =
      has_queued_effects_ || estimated_value_size_ > MemoryPool::kMaxSmallSize;
  const bool skips_gets = writer_.has_failed();
  HotKeyTracker& hot_keys = *context_.hot_keys;

  size_t unordered_get_count = 0;
  BatchEntry* entry = next_queued_entry_;
  for (; entry != nullptr; entry = entry->next) {
    const Request& request = entry->request();
    const bool is_routed = resolve_route(*entry) && !(skips_gets && request.op == Op::Get);
    if (is_routed && entry->route != nullptr && entry->route->is_awaiting_record) break;

    Ordering ordering = Ordering::Pipelined;
    if (needs_ordering && is_routed) {
      ordering = entry->route != nullptr ? entry->route->chain.top().get_ordering(*entry)
                                         : route_table_->broadcast_route().get_ordering(*entry);
      if (!ordering_.can_submit(*entry, ordering, *oldest_entry_)) break;
    }
    if (may_need_reservations && is_routed && !reserve_for_first_fetch(*entry)) break;

    if (needs_ordering) {
      ordering_.add(*entry, ordering);
    } else if (request.op == Op::Get) {
      ++unordered_get_count;
    }
    if (!is_routed) {
      entry->route = nullptr;  // OutcomeCounter skips a key without a route.
      complete_locally(*entry, std::move(entry->mutable_reply()));
      continue;
    }
    if (entry->route != nullptr) hot_keys.record_request(entry->key(), worker_.now);
    start(*entry);
  }
  ordering_.add_gets(unordered_get_count);
  next_queued_entry_ = entry;
  if (entry == nullptr) has_queued_effects_ = false;
}

// Sets `entry.route`. Returns false, with the entry's reply set, if it is not sent to any route.
[[gnu::always_inline]] inline bool Pipeline::resolve_route(BatchEntry& entry) {
  const Request& request = entry.request();
  if (!request.has_key()) return request.op != Op::None;
  entry.route = route_table_->find_route(entry.key().bytes);
  return (entry.route != nullptr && !request.is_meta) || check_route(entry);
}

// This precedes the route, so that no pattern shares the read and `on_error` does not hide the
// error.
bool Pipeline::check_route(BatchEntry& entry) const {
  std::expected<void, std::string_view> result;
  if (entry.route == nullptr) {
    result = std::unexpected("SERVER_ERROR no route for this key");
  } else if (!entry.route->chain.backend().supports_meta()) {
    result = check_binary_support(entry.request(), entry.request().requested_fields);
  }
  if (result) return true;
  entry.route = nullptr;
  entry.set_reply(Reply::make_error(worker_.memory, result.error()));
  return false;
}

// Returns false if some entries are still deferred.
bool Pipeline::submit_deferred_entries() {
  for (BatchEntry* entry = oldest_entry_; deferred_count_ > 0; entry = entry->next) {
    if (entry->state != State::Deferred) continue;
    const size_t max_size = worker_.memory.max_value_size();
    const size_t size = entry->reply().size;
    // A reload may have removed the route.
    if (writer_.has_failed() || entry->route == nullptr || size > max_size ||
        entry->refetch_count == kMaxRefetchCount) {
      --deferred_count_;
      if (writer_.has_failed()) entry->route = nullptr;  // So that it is not counted as an error.
      complete_locally(*entry, {.status = Status::OutOfMemory, .size = entry->reply().size});
      continue;
    }
    const size_t bytes = std::min(std::max<size_t>(size, 1) << entry->refetch_count, max_size);
    if (entry->route->is_awaiting_record || !reserve_memory(*entry, bytes)) return false;
    --deferred_count_;
    ++entry->refetch_count;
    refetch(*entry).spawn();
  }
  return true;
}

// Returns false if `entry` must wait.
bool Pipeline::reserve_for_first_fetch(BatchEntry& entry) {
  const Request& request = entry.request();
  if (!request.is_fetch()) return true;
  const size_t max_size = worker_.memory.max_value_size();
  // A layer may need the value to compute its size.
  if (request.ttl && request.requests(kValue | kSize) &&
      !make_refetch_rules(entry).is_repeatable()) {
    const size_t item_limit = entry.route->chain.backend().get_item_limit(entry.key());
    return reserve_memory(entry, std::min(std::max(item_limit, estimated_value_size_), max_size));
  }
  if (!request.is_read() || estimated_value_size_ <= MemoryPool::kMaxSmallSize) return true;
  if (!reserve_memory(entry, std::min(estimated_value_size_, max_size))) return false;
  scheduler_.convert_to_estimate(entry.reserved_bytes);
  entry.is_reservation_estimated = true;
  return true;
}

// Returns false if `entry` must wait. After a timeout it proceeds without a reservation, and for
// the last time.
bool Pipeline::reserve_memory(BatchEntry& entry, size_t bytes) {
  if (writer_.is_full()) {
    memory_waiter_.cancel();
    return false;
  }
  if (&entry != oldest_entry_) {
    const bool is_within_quota = buffered_bytes_ + reserved_bytes_ + bytes <= compute_byte_quota();
    if (!is_within_quota || !scheduler_.try_reserve(bytes)) return false;
  } else if (const auto result = memory_waiter_.reserve(bytes);
             result != MemoryScheduler::Waiter::Result::Reserved) {
    if (result == MemoryScheduler::Waiter::Result::Waiting) return false;
    entry.refetch_count = entry.state == State::Deferred ? kMaxRefetchCount - 1 : kMaxRefetchCount;
    return true;
  }
  entry.reserved_bytes = static_cast<uint32_t>(bytes);
  reserved_bytes_ += bytes;
  return true;
}

inline void Pipeline::start(BatchEntry& entry) {
  entry.state = State::Running;
  ++running_count_;
  entry.push_handler(*this);
  (entry.route != nullptr ? entry.route->chain.top() : route_table_->broadcast_route())
      .submit(entry);
}

Task<> Pipeline::refetch(BatchEntry& entry) {
  const Reply first = entry.reply();
  entry.reset();
  entry.options = {};
  entry.state = State::Running;
  ++running_count_;
  co_await submit_async(entry.route->chain.top(), entry);

  Reply& reply = entry.mutable_reply();
  if (!make_refetch_rules(entry).merge_replies(first, reply)) {
    reply = first;
    entry.refetch_count = kMaxRefetchCount;
  }
  defer_outdated_gets(entry);
  on_complete(entry);
}

// A later get of the same key must not return an older value than `refetched`.
void Pipeline::defer_outdated_gets(const BatchEntry& refetched) {
  const Reply& current = refetched.reply();
  if (current.is_error()) return;
  for (BatchEntry* entry = refetched.next; entry != next_queued_entry_; entry = entry->next) {
    if (entry->key().hash != refetched.key().hash || entry->state != State::Complete ||
        entry->request().op != Op::Get || entry->route == nullptr) {
      continue;
    }
    const Reply& reply = entry->reply();
    if (reply.status != current.status || reply.value.view() != current.value.view()) evict(*entry);
  }
}

void Pipeline::complete_locally(BatchEntry& entry, Reply reply) {
  if (&entry == oldest_entry_) memory_waiter_.cancel();
  entry.set_reply(std::move(reply));
  complete_and_release_value(entry);
}

void Pipeline::on_complete(Call& call) {
  auto& entry = static_cast<BatchEntry&>(call);
  --running_count_;
  // Unless a large value is involved, a reply needs no memory management.
  const bool involves_large_value =
      std::max<size_t>(entry.reply().size, estimated_value_size_) > MemoryPool::kMaxSmallSize;
  if (involves_large_value || entry.reserved_bytes > 0 || !entry.reply().ok() ||
      entry.request().op != Op::Get) {
    return update_memory_use(entry);
  }
  mark_complete(entry);
}

[[gnu::noinline]] void Pipeline::update_memory_use(BatchEntry& entry) {
  if (!entry.request().is_fetch()) return complete_and_release_value(entry);
  const Reply& reply = entry.reply();
  estimated_value_size_ =
      std::max<size_t>(reply.size, estimated_value_size_ - estimated_value_size_ / 8);
  const size_t reserved_bytes = std::exchange(entry.reserved_bytes, 0);
  reserved_bytes_ -= reserved_bytes;
  if (std::exchange(entry.is_reservation_estimated, false)) {
    scheduler_.release_estimate(reserved_bytes);
  } else {
    scheduler_.release(reserved_bytes);
  }
  const bool must_defer =
      reply.status == Status::OutOfMemory || (reserved_bytes == 0 && exceeds_quota(entry));
  must_defer ? defer(entry) : mark_complete(entry);
}

void Pipeline::complete_and_release_value(BatchEntry& entry) {
  buffered_bytes_ -= std::exchange(entry.command->request.value, {}).size();
  mark_complete(entry);
}

// The quota applies only above the low watermark, because a discarded value is fetched twice, and
// only to fetches without effects.
inline bool Pipeline::exceeds_quota(const BatchEntry& entry) const {
  return !worker_.memory.is_below_low_watermark() &&
         buffered_bytes_ + entry.reply().value.size() > compute_byte_quota() &&
         &entry != oldest_entry_ && entry.request().op == Op::Get && is_evictable(entry);
}

inline void Pipeline::mark_complete(BatchEntry& entry) {
  entry.state = State::Complete;
  entry.completion_time = worker_.now;
  buffered_bytes_ += entry.reply().value.size();
  context_.sessions_to_flush.push_back_once(session_);
}

RefetchRules Pipeline::make_refetch_rules(const BatchEntry& entry) const {
  return {entry.request(), worker_.now - batches_.front().start_time(), worker_.unix_time()};
}

bool Pipeline::is_evictable(const BatchEntry& entry) const {
  return entry.request().is_fetch() && entry.reply().ok() && !entry.reply().value.empty() &&
         make_refetch_rules(entry).is_repeatable();
}

void Pipeline::defer(BatchEntry& entry) {
  Reply& reply = entry.mutable_reply();
  if (reply.ok()) entry.refetch_count = 0;
  reply.status = Status::OutOfMemory;
  reply.value = {};
  entry.state = State::Deferred;
  ++deferred_count_;
  context_.sessions_to_flush.push_back_once(session_);
}

void Pipeline::evict_replies() {
  for (BatchEntry* entry = oldest_entry_; entry != next_queued_entry_; entry = entry->next) {
    if (entry->state == State::Complete && is_evictable(*entry)) evict(*entry);
  }
}

void Pipeline::evict(BatchEntry& entry) {
  buffered_bytes_ -= entry.reply().value.size();
  defer(entry);
}

void Pipeline::encode_replies() {
  while (!empty()) {
    RequestBatch& batch = batches_.front();
    OutcomeCounter outcomes(context_.counters, batch.start_time());
    const BatchEntry* const end = batch.last_entry()->next;
    BatchEntry* entry = oldest_entry_;
    uint32_t encoded_count = 0;
    for (; entry != end && entry->state == State::Complete && !writer_.is_full();
         entry = entry->next, ++encoded_count) {
      buffered_bytes_ -= entry->reply().value.size();
      outcomes.add(*entry);
      if (entry->reply().is_error()) apply_error_policy(*entry);
      writer_.encode_reply(entry->command->reply_context, *entry, entry->is_last_key);
      entry->mutable_reply().value.reset();
      ordering_.remove(*entry);
    }
    outcomes.commit();
    oldest_entry_ = entry;
    size_ -= encoded_count;
    encoded_since_idle_ = std::min(encoded_since_idle_ + encoded_count, kMaxWindow);
    if (entry != end) return;

    writer_.require_write();
    worker_.memory.destroy(&batch);
    if (!empty()) continue;
    --context_.waiting_client_count;
    route_table_ = nullptr;
    route_table_guard_.reset();
  }
}

// Turns a failed read into a miss, where `on_error` says so.
void Pipeline::apply_error_policy(BatchEntry& entry) const {
  const Reply& reply = entry.reply();
  if (!entry.request().is_read() || entry.request().create_ttl || entry.route == nullptr) return;
  // A false miss lets an app overwrite a live session, so by default a failure is an error until
  // the node is marked down. But clients mishandle an error inside a multiget.
  const bool is_memory_pressure =
      reply.status == Status::OutOfMemory && reply.size <= worker_.memory.max_value_size();
  const bool is_miss_by_default = reply.status == Status::NodeDown ||
                                  (entry.command->reply_context.in_multiget && !is_memory_pressure);
  const OnError policy = entry.route->config.on_error;
  if (policy == OnError::Miss || (policy == OnError::Default && is_miss_by_default)) {
    entry.set_reply({.status = Status::Miss});
  }
}

}  // namespace mcsidecar
