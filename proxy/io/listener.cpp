#include "proxy/io/listener.h"

#include <sys/eventfd.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <filesystem>

#include "proxy/base/log.h"
#include "proxy/engine/engine.h"

namespace mcsidecar {

namespace {

// A socket file that refuses connections was left by a process that was killed.
void remove_stale_socket(const Executor& executor, const Endpoint& endpoint,
                         const std::string& path) {
  if (!std::filesystem::is_socket(path)) return;
  Socket probe(executor);
  error_code error;
  probe.connect(endpoint, error);
  if (error == asio::error::connection_refused) {
    std::filesystem::remove(path);
  }
}

}  // namespace

Listener::Listener(const Executor& executor, const Endpoint& endpoint, std::string path,
                   Handler handler)
    : acceptor_(executor, endpoint.protocol()),
      protocol_(endpoint.protocol()),
      path_(std::move(path)),
      handler_(std::move(handler)) {
  if (protocol_.family() == AF_UNIX) {
    remove_stale_socket(executor, endpoint, path_);
  } else {
    acceptor_.set_option(Socket::reuse_address(true));
    acceptor_.set_option(asio::ip::tcp::no_delay(true));  // Accepted sockets inherit it.
  }
  if (protocol_.family() == AF_INET6) acceptor_.set_option(asio::ip::v6_only(true));
  acceptor_.bind(endpoint);
  // The application usually runs as another user. The directory's permissions can restrict access.
  if (!path_.empty()) std::filesystem::permissions(path_, std::filesystem::perms(0666));
  acceptor_.listen();
  acceptor_.non_blocking(true);
  reserved_descriptor_ = eventfd(0, EFD_CLOEXEC);
  wait_for_connections();
}

Listener::~Listener() {
  close();
  ::close(reserved_descriptor_);
}

void Listener::close() {
  if (!acceptor_.is_open()) return;
  error_code ignored;
  acceptor_.close(ignored);
  if (!path_.empty()) ::unlink(path_.c_str());
}

void Listener::wait_for_connections() {
  acceptor_.async_wait(Socket::wait_read, [this](error_code cancelled) {
    if (cancelled || !acceptor_.is_open()) return;
    accept_connections();
    wait_for_connections();
  });
}

void Listener::accept_connections() {
  // The limit keeps a burst of new connections from starving the existing ones.
  constexpr int kMaxAcceptsPerIteration = 64;
  for (int count = 0; count < kMaxAcceptsPerIteration; ++count) {
    const int descriptor =
        ::accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (descriptor < 0) {
      if (errno == EMFILE || errno == ENFILE) reject_connection();
      return;
    }
    handler_(protocol_, descriptor);
  }
}

void Listener::reject_connection() {
  ::close(reserved_descriptor_);
  const int client = ::accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
  if (client >= 0) {
    ::send(client, kTooManyConnections.data(), kTooManyConnections.size(),
           MSG_DONTWAIT | MSG_NOSIGNAL);
    ::close(client);
    if (!std::exchange(has_logged_rejection_, true)) {
      log(LogLevel::Warning, "out of file descriptors: refusing clients; raise the nofile limit");
    }
  }
  reserved_descriptor_ = eventfd(0, EFD_CLOEXEC);
}

std::vector<Endpoint> resolve_listen_endpoints(const Executor& executor, const Address& address) {
  if (address.is_unix()) return {asio::local::stream_protocol::endpoint(address.path)};
  std::vector<Endpoint> endpoints;
  asio::ip::tcp::resolver resolver(executor);
  for (const auto& result : resolver.resolve(address.host, std::to_string(address.port),
                                             asio::ip::tcp::resolver::numeric_service)) {
    const Endpoint endpoint = result.endpoint();
    if (std::ranges::count(endpoints, endpoint) == 0) endpoints.push_back(endpoint);
  }
  return endpoints;
}

}  // namespace mcsidecar
