// Accepts connections on one endpoint. If the process is out of file descriptors, it accepts with a
// reserved descriptor, sends an error and closes the connection.
#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <functional>

#include "proxy/base/address.h"
#include "proxy/io/asio.h"

namespace mcsidecar {

class Listener {
 public:
  // The handler owns the descriptor.
  using Handler = std::function<void(const Protocol& protocol, int descriptor)>;

  // `path` is the file of a Unix socket, or empty. Throws if it cannot listen.
  Listener(const Executor& executor, const Endpoint& endpoint, std::string path, Handler handler);
  ~Listener();

  void close();

 private:
  void wait_for_connections();
  void accept_connections();
  void reject_connection();

  asio::basic_socket_acceptor<Protocol, Executor> acceptor_;
  Protocol protocol_;
  std::string path_;
  Handler handler_;
  int reserved_descriptor_ = -1;
  bool has_logged_rejection_ = false;
};

// The distinct endpoints of a `listen` or `admin` address. Blocks, and throws if resolution fails.
std::vector<Endpoint> resolve_listen_endpoints(const Executor& executor, const Address& address);

}  // namespace mcsidecar
