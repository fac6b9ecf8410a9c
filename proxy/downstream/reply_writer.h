// Encodes one client's replies and writes them to its socket. The replies of one batch are written
// together, unless a slow key would delay the others by more than 5 ms.
#pragma once

#include "proxy/downstream/stall_detector.h"
#include "proxy/protocol/client/client_codec.h"
#include "proxy/worker/engine_context.h"

namespace mcsidecar {

class ReplyWriter {
 public:
  // `session` is flushed when write() must be called again.
  ReplyWriter(EngineContext& context, Flushable& session, Transport& transport);

  void set_codec(ClientCodec& codec) { codec_ = &codec; }

  void encode_reply(const ReplyContext& context, const Exchange& exchange, bool is_last_key) {
    if (!has_failed()) codec_->write(context, exchange, is_last_key, output_);
  }
  // The client may be waiting for the encoded replies, so the next write() must not delay them.
  void require_write() { is_write_required_ = true; }
  void write();

  void on_writable();
  // Discards all replies from now on. The transport is not used again.
  void fail();

  bool has_failed() const { return state_ == State::Failed; }
  // No more replies should be encoded until some are written.
  bool is_full() const { return output_.size() >= kMaxOutputSize; }
  size_t buffered_bytes() const { return output_.size(); }
  const StallDetector& stall_detector() const { return stall_detector_; }

 private:
  enum class State : uint8_t { Writable, Blocked, Failed };

  static constexpr size_t kMaxOutputSize = size_t{256} << 10;

  EngineContext& context_;
  Flushable& session_;
  Transport& transport_;
  ClientCodec* codec_ = nullptr;
  WriteBuffer output_;
  State state_ = State::Writable;
  bool is_write_required_ = false;
  StallDetector stall_detector_;
  Timer linger_timer_{[this] {
    require_write();
    context_.sessions_to_flush.push_back_once(session_);
  }};
};

}  // namespace mcsidecar
