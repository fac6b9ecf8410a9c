// Minimal HTTP for the admin port: one GET or HEAD request per connection, with limits on the
// number of connections, the request size and the duration. Boost.Beast is slow to compile, so only
// http.cpp includes it.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "proxy/io/asio.h"

namespace mcsidecar {

struct HttpResponse {
  unsigned status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
};

class HttpServer {
 public:
  // At this limit the oldest connection is closed, so that idle ones cannot block a health probe.
  static constexpr size_t kMaxConnections = 32;

  using Respond = std::function<void(HttpResponse)>;
  // `path` has no query string. The handler may respond later, on the same thread, or never.
  using Handler = std::function<void(std::string_view path, Respond respond)>;

  HttpServer(const Executor& executor, Handler handler)
      : executor_(executor), handler_(std::move(handler)) {}

  // Takes ownership of `descriptor`.
  void accept(const Protocol& protocol, int descriptor);
  void close_all();

 private:
  class HttpSession;

  Executor executor_;
  Handler handler_;
  std::list<std::weak_ptr<HttpSession>> sessions_;  // Oldest first.
};

// Sends GET `path` and returns the status code. Throws system_error on a failure, or after 3 s.
unsigned fetch_http_status(const Endpoint& endpoint, const char* path);

}  // namespace mcsidecar
