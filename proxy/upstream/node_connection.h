// One pipelined connection to a node. Replies are matched to requests only by their order, so a
// timeout or an error closes the connection and returns every unanswered call to the owner.
//
// The timeout limits inactivity, not latency: a node that keeps answering a long queue is healthy.
#pragma once

#include "proxy/base/read_buffer.h"
#include "proxy/protocol/node/node_codec.h"
#include "proxy/upstream/request_queue.h"
#include "proxy/worker/engine_context.h"
#include "routing/task.h"

namespace mcsidecar {

struct CloseReason {
  CloseCause cause = CloseCause::Local;
  std::string message;  // For logs only.
};

class NodeConnection final : private TransportHandler, private Flushable {
 public:
  class Callbacks {
   public:
    // A batch has been answered, or the write buffer has drained.
    virtual void on_ready_for_batch() = 0;
    // The node has sent nothing for half of the timeout.
    virtual void on_stalled(NodeConnection& connection) = 0;
    // The callee must remove every call from `unanswered`.
    virtual void on_closed(NodeConnection& connection, IntrusiveList<Call>& unanswered) = 0;

   protected:
    ~Callbacks() = default;
  };

  NodeConnection(EngineContext& context, AsyncScope& scope, Callbacks& callbacks);

  void open(const Address& address, std::shared_ptr<const NodeSecurityOptions> security);
  // Has no effect if it is closed already.
  void close(CloseCause cause, std::string_view message);
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  // These require an open connection.
  Request make_login_request(const Credentials& credentials) {
    return codec_->make_login_request(credentials);
  }
  void submit(Call& call);
  // Sends the Gets of `batch`, and ends the batch that earlier submit() calls began.
  void finish_batch(NodeBatch& batch);

  bool is_open() const { return transport_ != nullptr; }
  bool is_idle() const { return in_flight_.empty(); }
  bool is_stalled() const { return activity_ != Activity::Active; }
  bool has_only_gets_in_flight() const;
  // While this is false, calls accumulate into a larger batch, which is cheaper at both ends.
  bool is_ready_for_batch() const;
  const CloseReason& close_reason() const { return close_reason_; }
  const std::shared_ptr<const NodeSecurityOptions>& security() const { return security_; }
  AsyncScope& scope() const { return scope_; }

 private:
  enum class Activity : uint8_t {
    Active,
    Stalled,   // No bytes for half of the timeout.
    TimedOut,  // The timeout has passed; one more poll of the socket is allowed.
  };

  std::span<char> get_read_space() override;
  void on_read(size_t bytes) override;
  void on_writable() override;
  void on_end(CloseCause cause, std::string_view message) override;
  const TlsConfig* get_tls_config() const override {
    const std::optional<TlsConfig>& tls = security_->tls;
    return tls ? &*tls : nullptr;
  }
  void flush() override;

  void encode_call(Call& call);
  void prepare_to_send();
  bool parse_replies(auto& codec);
  void handle_recache_token(const Call& read);
  Task<> release_recache_token(Key key, std::optional<uint64_t> cas);
  void record_activity();
  void check_read_timeout();

  EngineContext& context_;
  WorkerContext& worker_;
  AsyncScope& scope_;
  Callbacks& callbacks_;
  Transport* transport_ = nullptr;
  ReadBuffer input_;
  WriteBuffer output_;
  std::shared_ptr<const NodeSecurityOptions> security_;
  std::unique_ptr<NodeCodec> codec_;
  IntrusiveList<Call> in_flight_;
  size_t in_flight_batch_count_ = 0;
  bool is_writable_ = false;
  bool expects_large_values_ = false;  // The previous read had one.

  Duration timeout_{};
  Instant last_activity_time_;
  Instant last_reply_time_;
  Activity activity_ = Activity::Active;
  Timer read_timer_{[this] { check_read_timeout(); }};
  CloseReason close_reason_;
};

}  // namespace mcsidecar
