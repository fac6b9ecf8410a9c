// A socket as the engine's Transport. It waits for readiness and then reads into the handler's
// buffer, so it has no buffer of its own. With TLS, the handler gets no event until the handshake
// has ended.
//
// A Connection owns itself. It is deleted once it is closed and its pending operations have ended.
#pragma once

#include <memory>
#include <vector>

#include "proxy/base/intrusive_list.h"
#include "proxy/io/asio.h"
#include "proxy/worker/transport.h"

namespace mcsidecar {

class EventLoop;

class Connection final : public Transport, public ListHook<Connection> {
 public:
  // Takes ownership of `descriptor`. `listener` is the `listen` address that the client connected
  // to.
  static void accept(EventLoop& loop, const Address& listener, const Protocol& protocol,
                     int descriptor);
  static Transport& connect(EventLoop& loop, const Address& address, TransportHandler& handler);

  bool write(WriteBuffer& output) override;
  void resume_reading() override;
  bool has_unread_bytes() const override;
  void close() override;
  // EventLoop calls this at the end of the iteration in which resume_reading() was called.
  void wait_readable();

 private:
  struct TlsSession;

  Connection(EventLoop& loop, TransportHandler* handler);
  ~Connection();

  // Makes a completion handler that updates the clock and calls `action`, unless the connection has
  // been closed. The connection is not deleted until that completion handler has run.
  template <typename Action>
  auto make_completion(Action action);
  void connect_to_first(std::vector<Endpoint> endpoints);
  void on_connected();
  void read();
  void wait_writable();

  void continue_handshake();
  void fail_handshake(CloseCause cause, std::string_view error);
  void wait_tls_readable();
  void read_tls(std::span<char> buffer);
  bool write_tls(WriteBuffer& output);

  EventLoop& loop_;
  Socket socket_;
  TransportHandler* handler_;        // Null once closed.
  std::unique_ptr<TlsSession> tls_;  // Null for a plain connection.
  unsigned pending_operation_count_ = 0;
  bool is_read_pending_ = false;
};

}  // namespace mcsidecar
