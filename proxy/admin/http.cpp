#include "proxy/admin/http.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "proxy/base/time.h"

namespace mcsidecar {

namespace {

namespace http = boost::beast::http;

constexpr uint32_t kMaxHeaderSize = 16 << 10;  // Browsers send every cookie they have for a host.
constexpr Duration kRequestTimeout = 5s;
constexpr Duration kResponseTimeout = 10s;
constexpr Duration kFetchTimeout = 3s;
// The status page is self-contained, so the policy forbids loading any other resource.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:";

}  // namespace

class HttpServer::HttpSession : public std::enable_shared_from_this<HttpSession> {
 public:
  HttpSession(Socket socket, const Handler& handler)
      : socket_(std::move(socket)), handler_(handler) {
    parser_.header_limit(kMaxHeaderSize);
  }

  void start() {
    set_timeout(kRequestTimeout);
    http::async_read_header(
        socket_, buffer_, parser_,
        [self = shared_from_this()](error_code error, size_t) { self->on_request(error); });
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
  }

 private:
  void set_timeout(Duration timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->close();
    });
  }

  void on_request(error_code error) {
    if (!socket_.is_open() || error == http::error::end_of_stream) return close();
    set_timeout(kResponseTimeout);
    if (error == http::error::header_limit) {
      return send_response({.status = 431, .body = "request too large\n"});
    }
    if (error) return send_response({.status = 400, .body = "bad HTTP request\n"});
    const auto& request = parser_.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      response_.set(http::field::allow, "GET, HEAD");
      return send_response({.status = 405, .body = "the admin port is read-only\n"});
    }
    const std::string_view target = request.target();
    handler_(target.substr(0, target.find('?')), [weak = weak_from_this()](HttpResponse response) {
      if (const auto self = weak.lock()) self->send_response(std::move(response));
    });
  }

  void send_response(HttpResponse response) {
    response_.result(response.status);
    response_.set(http::field::content_type, response.content_type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("Content-Security-Policy", kContentSecurityPolicy);
    response_.set("X-Content-Type-Options", "nosniff");
    response_.keep_alive(false);
    response_.content_length(response.body.size());
    if (parser_.get().method() != http::verb::head) response_.body() = std::move(response.body);
    http::async_write(socket_, response_, [self = shared_from_this()](error_code error, size_t) {
      self->socket_.shutdown(Socket::shutdown_send, error);
      self->discard_input();
    });
  }

  // Closing a socket with unread input sends a TCP reset, which can discard the response.
  void discard_input() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kMaxHeaderSize),
                            [self = shared_from_this()](error_code error, size_t) {
                              error ? self->close() : self->discard_input();
                            });
  }

  Socket socket_;
  const Handler& handler_;
  asio::steady_timer timer_{socket_.get_executor()};
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::string_body> parser_;
  http::response<http::string_body> response_;
};

void HttpServer::accept(const Protocol& protocol, int descriptor) {
  Socket socket(executor_);
  error_code error;
  socket.assign(protocol, descriptor, error);
  if (error) {
    ::close(descriptor);
    return;
  }
  sessions_.remove_if([](const auto& session) { return session.expired(); });
  if (sessions_.size() == kMaxConnections) {
    sessions_.front().lock()->close();
    sessions_.pop_front();
  }
  const auto session = std::make_shared<HttpSession>(std::move(socket), handler_);
  sessions_.push_back(session);
  session->start();
}

void HttpServer::close_all() {
  for (const auto& session : sessions_) {
    if (const auto open_session = session.lock()) open_session->close();
  }
}

unsigned fetch_http_status(const Endpoint& endpoint, const char* path) {
  asio::io_context context(1);
  Socket socket(context.get_executor());
  http::request<http::string_body> request(http::verb::get, path, 10);
  boost::beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  error_code final_error = asio::error::timed_out;
  socket.async_connect(endpoint, [&](error_code error) {
    if (!error) http::write(socket, request, error);
    if (error) {
      final_error = error;
      return;
    }
    http::async_read_header(socket, buffer, parser,
                            [&](error_code result, size_t) { final_error = result; });
  });
  context.run_for(kFetchTimeout);
  if (final_error) throw boost::system::system_error(final_error);
  return parser.get().result_int();
}

}  // namespace mcsidecar
