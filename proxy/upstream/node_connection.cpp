#include "proxy/upstream/node_connection.h"

#include "proxy/protocol/node/binary_node_codec.h"
#include "proxy/protocol/node/text_node_codec.h"
#include "routing/awaitables.h"

namespace mcsidecar {

namespace {

constexpr size_t kMaxBatchesInFlight = 2;
// With the SharedBuffer's header, this fits in one size class.
constexpr size_t kReadBlockSize = (size_t{64} << 10) - 64;
// A node that sends single bytes at intervals is never inactive, so each reply has a deadline too.
constexpr int kTimeoutsPerReply = 10;

}  // namespace

NodeConnection::NodeConnection(EngineContext& context, AsyncScope& scope, Callbacks& callbacks)
    : context_(context),
      worker_(context.worker),
      scope_(scope),
      callbacks_(callbacks),
      input_(worker_.memory, *context.read_scratch),
      output_(worker_.memory) {}

void NodeConnection::open(const Address& address,
                          std::shared_ptr<const NodeSecurityOptions> security) {
  security_ = std::move(security);
  if (security_->is_binary()) {
    codec_ = std::make_unique<BinaryNodeCodec>(worker_.memory);
  } else {
    codec_ = std::make_unique<TextNodeCodec>(worker_.memory);
  }
  transport_ = &context_.connector.connect(address, *this);
}

void NodeConnection::close(CloseCause cause, std::string_view message) {
  if (!is_open()) return;
  close_reason_ = {cause, std::string(message)};
  std::exchange(transport_, nullptr)->close();
  input_.clear();
  output_.clear();
  read_timer_.cancel();
  in_flight_batch_count_ = 0;
  is_writable_ = false;
  activity_ = Activity::Active;

  IntrusiveList<Call> unanswered;
  while (Call* call = in_flight_.take_front()) {
    call->set_reply({});
    call->ends_batch = false;
    split_coalesced_calls(*call, unanswered);
  }
  callbacks_.on_closed(*this, unanswered);
}

void NodeConnection::submit(Call& call) {
  set_wire_options(call);
  encode_call(call);
}

void NodeConnection::encode_call(Call& call) {
  prepare_to_send();
  codec_->write(call, output_);
  in_flight_.push_back(call);
}

void NodeConnection::finish_batch(NodeBatch& batch) {
  if (security_->is_binary()) batch.single_gets.splice_back(batch.merged_gets);
  while (Call* get = batch.single_gets.take_front()) encode_call(*get);
  if (!batch.merged_gets.empty()) {
    prepare_to_send();
    write_get_line(batch.merged_gets, (batch.merged_fields & kCas) != 0, output_);
    in_flight_.splice_back(batch.merged_gets);
  }
  if (!in_flight_.empty() && !std::exchange(in_flight_.back().ends_batch, true)) {
    ++in_flight_batch_count_;
  }
}

void NodeConnection::prepare_to_send() {
  context_.nodes_to_flush.push_back_once(*this);
  if (!in_flight_.empty()) return;
  record_activity();
  last_reply_time_ = worker_.now;
  if (!read_timer_.is_armed()) worker_.timers.arm(read_timer_, worker_.now + timeout_ / 2);
}

bool NodeConnection::is_ready_for_batch() const {
  return in_flight_batch_count_ < kMaxBatchesInFlight && output_.empty();
}

bool NodeConnection::has_only_gets_in_flight() const {
  return std::ranges::all_of(in_flight_,
                             [](const Call& call) { return call.request().op == Op::Get; });
}

void NodeConnection::flush() {
  if (!is_writable_ || output_.empty()) return;
  if (!transport_->write(output_))
    return close(CloseCause::NetworkError, "the connection was lost");
  is_writable_ = output_.empty();
  if (is_writable_) callbacks_.on_ready_for_batch();
}

void NodeConnection::on_writable() {
  record_activity();
  is_writable_ = true;
  context_.nodes_to_flush.push_back_once(*this);
}

std::span<char> NodeConnection::get_read_space() {
  // A slice keeps its whole block allocated, so blocks are used only below the low watermark.
  const bool uses_block = !expects_large_values_ && worker_.memory.is_below_low_watermark() &&
                          worker_.memory.can_allocate(kReadBlockSize);
  const std::span<char> space = uses_block ? input_.prepare_block(kReadBlockSize)
                                           : input_.prepare(EngineContext::kScratchSize);
  if (space.empty()) close(CloseCause::Local, "its reply does not fit in memory_limit");
  return space;
}

// Completes every call whose reply has arrived. Returns false on a protocol error.
bool NodeConnection::parse_replies(auto& codec) {
  ReplyRun run(worker_.memory, input_.unparsed(), input_.block());
  const Call* last_call = nullptr;
  bool has_reply = false;
  while (!run.input.empty()) {
    if (in_flight_.empty()) return false;
    Call& call = in_flight_.front();
    const NodeCodec::Result result = codec.parse(run, call);
    last_call = &call;
    if (result == NodeCodec::Result::ProtocolError) return false;
    if (result == NodeCodec::Result::NeedMore) break;
    in_flight_.pop_front();
    has_reply = true;
    if (call.ends_batch) {
      call.ends_batch = false;
      --in_flight_batch_count_;
    }
    if (call.reply().won) handle_recache_token(call);
    worker_.complete(call);
    if (call.next_coalesced != nullptr) complete_coalesced_calls(worker_, call);
  }
  input_.unparsed() = run.input;
  if (has_reply) last_reply_time_ = worker_.now;
  expects_large_values_ = last_call != nullptr && last_call->reply().size > ReplyRun::kMaxSliceSize;
  return true;
}

void NodeConnection::on_read(size_t bytes) {
  input_.commit(bytes);
  record_activity();
  const size_t previous_batch_count = in_flight_batch_count_;
  // The cast lets the compiler inline the text codec into the loop.
  const bool is_valid = security_->is_binary()
                            ? parse_replies(*codec_)
                            : parse_replies(static_cast<TextNodeCodec&>(*codec_));
  if (!is_valid) {
    // The bytes are not logged, because they may be part of a value.
    return close(CloseCause::ProtocolError, "protocol error: its reply matches no request");
  }
  input_.retain();
  if (in_flight_batch_count_ < previous_batch_count) callbacks_.on_ready_for_batch();
  // Now, so that a pipeline that is over its quota frees these values before the next read.
  worker_.run_completions();
}

[[gnu::noinline]] void NodeConnection::handle_recache_token(const Call& read) {
  const Reply& reply = read.reply();
  if (!reply.stale || read.fetches(kRecacheState)) return;
  const bool has_cas = (reply.present_fields & kCas) != 0;
  release_recache_token(Key(read.key().bytes), has_cas ? std::optional(reply.cas) : std::nullopt)
      .spawn();
}

// Any mg takes a stale item's recache token, even for a reader that will not be told so.
// Invalidating the item again makes the token available.
Task<> NodeConnection::release_recache_token(Key key, std::optional<uint64_t> cas) {
  InternalCall invalidate({.op = Op::Delete, .invalidate = true, .cas = cas}, key,
                          {.skip_invalidation_on_failure = true});
  co_await submit_async(*this, invalidate);
}

void NodeConnection::on_end(CloseCause cause, std::string_view message) {
  close(cause, cause == CloseCause::EndOfStream ? "it closed the connection" : message);
}

void NodeConnection::record_activity() {
  last_activity_time_ = worker_.now;
  activity_ = Activity::Active;
}

void NodeConnection::check_read_timeout() {
  // A read that returned no bytes has left its block allocated.
  if (in_flight_.empty()) return input_.retain();
  const Instant now = worker_.now;
  // A late timer means that this process was paused, possibly before the request was written. That
  // time does not count against the node.
  const Duration timer_delay = now - read_timer_.due();
  const bool was_paused = timer_delay > timeout_ / 8;
  if (was_paused) last_reply_time_ = std::min(now, last_reply_time_ + timer_delay);
  const Instant deadline =
      std::min(last_activity_time_ + timeout_, last_reply_time_ + timeout_ * kTimeoutsPerReply);
  if (now < deadline) {
    const Instant stall_time = last_activity_time_ + timeout_ / 2;
    worker_.timers.arm(read_timer_, now < stall_time ? std::min(stall_time, deadline) : deadline);
    if (now >= stall_time && activity_ == Activity::Active) {
      activity_ = Activity::Stalled;
      callbacks_.on_stalled(*this);
    }
    return;
  }
  // The reply may be in the socket's receive buffer already.
  if (now >= last_activity_time_ + timeout_ && activity_ != Activity::TimedOut) {
    activity_ = Activity::TimedOut;
    return worker_.timers.arm(read_timer_, now + (was_paused ? timeout_ : Duration(1ms)));
  }
  close(CloseCause::Timeout, "it did not answer in time");
}

}  // namespace mcsidecar
