// One client connection: CommandReader -> Pipeline -> ReplyWriter.
//
// Reading pauses while the pipeline is full or the client does not read its replies. Every write
// that was received is executed, even if the client has disconnected.
#pragma once

#include "proxy/downstream/command_reader.h"

namespace mcsidecar {

class Session final : public TransportHandler, public ListHook<Session>, private Flushable {
 public:
  class Callbacks {
   public:
    // The transport is closed and no call is in flight, so `session` can be destroyed.
    virtual void on_session_finished(Session& session) = 0;

   protected:
    ~Callbacks() = default;
  };

  Session(EngineContext& context, MemoryScheduler& scheduler, Callbacks& callbacks,
          Transport& transport, uint64_t client_id);

  // Answers what the client has sent so far, and then closes.
  void drain();
  // Closes the connection now. Commands that were parsed still complete.
  void abort();
  // Continues any work that waits for the routes to change.
  void on_routes_changed();
  // Frees the reply values that can be fetched again.
  void evict_replies() { pipeline_.evict_replies(); }

  // The memory used by a client that has been stalled since `time`, or else 0.
  size_t get_stalled_bytes(Instant time) const;

 private:
  enum class InputState : uint8_t {
    Open,
    Draining,  // It ends at the first moment without a partial command or unread bytes.
    Ended,
  };

  std::span<char> get_read_space() override;
  void on_read(size_t bytes) override;
  void on_writable() override { writer_.on_writable(); }
  void on_end(CloseCause cause, std::string_view message) override;
  void flush() override;

  void schedule_flush() { context_.sessions_to_flush.push_back_once(*this); }
  void close_transport();

  EngineContext& context_;
  Callbacks& callbacks_;
  Transport* transport_;  // Null only if input_state_ is Ended and the writer has failed.
  InputState input_state_ = InputState::Open;
  ReplyWriter writer_;
  Pipeline pipeline_;
  CommandReader reader_;
};

}  // namespace mcsidecar
