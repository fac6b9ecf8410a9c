#include "proxy/io/connection.h"

#include <boost/asio/ip/tcp.hpp>

#include "proxy/io/event_loop.h"
#include "proxy/io/pooled_handler.h"
#include "proxy/tls/stream.h"

namespace mcsidecar {

namespace {

// Firewalls and NAT gateways drop the state of a connection that is idle for a few minutes.
constexpr int kKeepAliveSeconds = 30;
// For clients: an unfinished handshake uses tens of kilobytes. Nodes use their pool's `timeout`.
constexpr Duration kHandshakeTimeout = 5s;

using TlsState = TlsStream::State;

CloseCause get_close_cause(const TlsStream& stream) {
  if (!stream.error()) return CloseCause::EndOfStream;
  return stream.has_socket_error() ? CloseCause::NetworkError : CloseCause::TlsError;
}

}  // namespace

struct Connection::TlsSession {
  TlsContext::Role role = TlsContext::Role::Server;  // Client for a connection to a node.
  std::shared_ptr<const TlsContext> context;
  std::string server_name;            // Only for Role::Client.
  std::unique_ptr<TlsStream> stream;  // Null until the socket is connected.
  std::optional<asio::steady_timer> handshake_timer;
};

Connection::Connection(EventLoop& loop, TransportHandler* handler)
    : loop_(loop), socket_(loop.executor()), handler_(handler) {}

Connection::~Connection() = default;

template <typename Action>
auto Connection::make_completion(Action action) {
  ++pending_operation_count_;
  return bind_memory_pool(loop_.handler_memory(),
                          [this, action = std::move(action)](auto&&... results) mutable {
                            if (handler_ != nullptr) {
                              loop_.update_clock();
                              action(std::forward<decltype(results)>(results)...);
                            }
                            if (--pending_operation_count_ == 0 && handler_ == nullptr) delete this;
                          });
}

void Connection::accept(EventLoop& loop, const Address& listener, const Protocol& protocol,
                        int descriptor) {
  auto* connection = new Connection(loop, nullptr);
  error_code error;
  connection->socket_.assign(protocol, descriptor, error);
  if (error) {
    ::close(descriptor);
    delete connection;
    return;
  }
  loop.update_clock();
  if (const TlsConfig* tls = loop.engine().route_table().config().find_listener_tls(listener)) {
    connection->tls_ = std::make_unique<TlsSession>();
    connection->tls_->stream = std::make_unique<TlsStream>(*tls->context, descriptor);
  }
  TransportHandler* handler = loop.engine().accept(*connection);
  if (handler == nullptr) return;
  connection->handler_ = handler;
  if (!connection->tls_) return connection->resume_reading();
  connection->tls_->handshake_timer.emplace(loop.executor(), kHandshakeTimeout)
      .async_wait(connection->make_completion([connection](error_code) {
        if (connection->tls_->handshake_timer)
          connection->fail_handshake(CloseCause::NetworkError, "the TLS handshake timed out");
      }));
  connection->continue_handshake();
}

Transport& Connection::connect(EventLoop& loop, const Address& address, TransportHandler& handler) {
  auto* connection = new Connection(loop, &handler);
  if (const TlsConfig* tls = handler.get_tls_config()) {
    connection->tls_ = std::make_unique<TlsSession>();
    connection->tls_->role = TlsContext::Role::Client;
    connection->tls_->context = tls->context;
    connection->tls_->server_name = tls->get_server_name(address.host);
  }
  loop.dns_cache().resolve(
      address, connection->make_completion([connection](const QueryResult<Endpoint>& endpoints) {
        if (!endpoints)
          return connection->handler_->on_end(CloseCause::NetworkError, endpoints.error());
        connection->connect_to_first(*endpoints);
      }));
  return *connection;
}

// Tries `endpoints` in order. "localhost" often resolves to an address that nothing listens on.
void Connection::connect_to_first(std::vector<Endpoint> endpoints) {
  const Endpoint endpoint = endpoints.front();
  endpoints.erase(endpoints.begin());
  error_code ignored;
  socket_.close(ignored);
  socket_.async_connect(endpoint,
                        make_completion([this, remaining = std::move(endpoints)](error_code error) {
                          if (!error) return on_connected();
                          if (remaining.empty())
                            return handler_->on_end(CloseCause::NetworkError, error.message());
                          connect_to_first(remaining);
                        }));
}

void Connection::on_connected() {
  // These fail on a Unix socket, which does not need them.
  error_code ignored;
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  socket_.set_option(Socket::keep_alive(true), ignored);
  socket_.set_option(Socket::linger(true, 0), ignored);
  setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_KEEPIDLE, &kKeepAliveSeconds, sizeof(int));
  if (tls_) {
    tls_->stream =
        std::make_unique<TlsStream>(*tls_->context, socket_.native_handle(), tls_->server_name);
    return continue_handshake();
  }
  resume_reading();
  handler_->on_writable();
}

void Connection::resume_reading() {
  if (!std::exchange(is_read_pending_, true)) loop_.schedule_read(*this);
}

void Connection::wait_readable() {
  if (tls_) return wait_tls_readable();
  socket_.async_wait(Socket::wait_read, make_completion([this](error_code) { read(); }));
}

bool Connection::has_unread_bytes() const {
  if (tls_ && tls_->stream->has_buffered_input()) return true;
  error_code ignored;
  return socket_.available(ignored) > 0;
}

void Connection::read() {
  is_read_pending_ = false;
  const std::span<char> buffer = handler_->get_read_space();
  if (buffer.empty()) return;
  if (tls_) return read_tls(buffer);
  const ssize_t bytes = ::recv(socket_.native_handle(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (bytes == 0) return handler_->on_end(CloseCause::EndOfStream, {});
  if (bytes > 0) {
    handler_->on_read(static_cast<size_t>(bytes));
  } else if (errno != EAGAIN) {
    return handler_->on_end(CloseCause::NetworkError, std::system_category().message(errno));
  }
  if (handler_ != nullptr) resume_reading();
}

bool Connection::write(WriteBuffer& output) {
  if (tls_) return write_tls(output);
  constexpr int kSendFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
  std::array<iovec, 256> storage;
  const std::span<iovec> slices = output.peek(storage);
  const msghdr message{.msg_iov = slices.data(), .msg_iovlen = slices.size()};
  const int descriptor = socket_.native_handle();
  const ssize_t bytes = slices.size() == 1
                            ? ::send(descriptor, slices[0].iov_base, slices[0].iov_len, kSendFlags)
                            : ::sendmsg(descriptor, &message, kSendFlags);
  if (bytes < 0 && errno != EAGAIN) return false;
  if (bytes > 0) output.consume(static_cast<size_t>(bytes));
  if (!output.empty() && handler_ != nullptr) wait_writable();
  return true;
}

void Connection::wait_writable() {
  socket_.async_wait(Socket::wait_write,
                     make_completion([this](error_code) { handler_->on_writable(); }));
}

void Connection::continue_handshake() {
  const TlsState state = tls_->stream->do_handshake();
  is_read_pending_ = state != TlsState::Ready;
  if (state == TlsState::Closed) {
    fail_handshake(get_close_cause(*tls_->stream), tls_->stream->error().value_or(""));
  } else if (state != TlsState::Ready) {
    socket_.async_wait(state == TlsState::WantsRead ? Socket::wait_read : Socket::wait_write,
                       make_completion([this](error_code) { continue_handshake(); }));
  } else {
    tls_->handshake_timer.reset();
    resume_reading();
    handler_->on_writable();
  }
}

void Connection::fail_handshake(CloseCause cause, std::string_view error) {
  if (tls_->role == TlsContext::Role::Server)
    ++loop_.engine().counters()[ClientStat::HandshakeErrors];
  handler_->on_end(cause, error);
}

void Connection::wait_tls_readable() {
  const TlsState state = tls_->stream->read_state();
  if (state == TlsState::Ready || state == TlsState::Closed) {
    asio::post(socket_.get_executor(), make_completion([this] { read(); }));
  } else {
    socket_.async_wait(state == TlsState::WantsRead ? Socket::wait_read : Socket::wait_write,
                       make_completion([this](error_code) { read(); }));
  }
}

void Connection::read_tls(std::span<char> buffer) {
  TlsStream& stream = *tls_->stream;
  const size_t bytes = stream.read(buffer);
  if (bytes > 0) {
    handler_->on_read(bytes);
  } else if (stream.read_state() == TlsState::Closed) {
    return handler_->on_end(get_close_cause(stream), stream.error().value_or(""));
  }
  if (handler_ != nullptr) resume_reading();
}

bool Connection::write_tls(WriteBuffer& output) {
  const TlsState state = tls_->stream->write(output);
  if (state == TlsState::WantsWrite) wait_writable();
  // Without renegotiation, a write never has to wait for a read.
  return state == TlsState::Ready || state == TlsState::WantsWrite;
}

void Connection::close() {
  handler_ = nullptr;
  IntrusiveList<Connection>::unlink(*this);
  if (tls_) {
    tls_->handshake_timer.reset();
    // A node connection is reset instead (SO_LINGER 0), so that unsent requests cannot arrive late.
    if (tls_->role == TlsContext::Role::Server && tls_->stream) tls_->stream->send_close_notify();
  }
  error_code ignored;
  socket_.close(ignored);
  if (pending_operation_count_ == 0) delete this;
}

}  // namespace mcsidecar
