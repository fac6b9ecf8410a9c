#include "proxy/downstream/reply_writer.h"

namespace mcsidecar {

namespace {
constexpr Duration kLingerTime = 5ms;
}

ReplyWriter::ReplyWriter(EngineContext& context, Flushable& session, Transport& transport)
    : context_(context), session_(session), transport_(transport), output_(context.worker.memory) {}

void ReplyWriter::write() {
  const size_t size = output_.size();
  if (size == 0) is_write_required_ = false;
  if (size == 0 || state_ != State::Writable) return;
  WorkerContext& worker = context_.worker;
  const bool was_full = is_full();
  if (!is_write_required_ && !was_full) {
    if (!linger_timer_.is_armed()) worker.timers.arm(linger_timer_, worker.now + kLingerTime);
    return;
  }
  linger_timer_.cancel();

  if (!transport_.write(output_)) return fail();
  const size_t written_bytes = size - output_.size();
  context_.counters[ClientStat::BytesWritten] += written_bytes;
  is_write_required_ = !output_.empty();
  if (output_.empty()) {
    stall_detector_.record_complete_transfer();
  } else {
    state_ = State::Blocked;
    stall_detector_.record_partial_transfer(written_bytes, worker.now);
  }
  if (was_full && !is_full()) context_.sessions_to_flush.push_back_once(session_);
}

void ReplyWriter::on_writable() {
  if (state_ == State::Blocked) state_ = State::Writable;
  context_.sessions_to_flush.push_back_once(session_);
}

void ReplyWriter::fail() {
  state_ = State::Failed;
  output_.clear();
  linger_timer_.cancel();
  stall_detector_.record_complete_transfer();
  context_.sessions_to_flush.push_back_once(session_);
}

}  // namespace mcsidecar
