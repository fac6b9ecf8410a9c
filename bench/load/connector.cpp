#include "bench/load/connector.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <charconv>
#include <stdexcept>

namespace mcsidecar::bench {

Connector::Connector(const std::string& server) {
  if (server.starts_with("unix:")) {
    auto& unix_address = reinterpret_cast<sockaddr_un&>(address_);
    std::string path = server.substr(5);
    if (path.size() >= sizeof unix_address.sun_path)
      throw std::invalid_argument("the --server socket path is too long");
    unix_address.sun_family = AF_UNIX;
    path.copy(unix_address.sun_path, path.size());
    size_ = sizeof unix_address;
    return;
  }
  auto& ipv4_address = reinterpret_cast<sockaddr_in&>(address_);
  size_t colon = server.find(':');
  uint16_t port = 0;
  const char* end = server.data() + server.size();
  if (!server.starts_with("127.") || colon == std::string::npos ||
      inet_pton(AF_INET, server.substr(0, colon).c_str(), &ipv4_address.sin_addr) != 1 ||
      std::from_chars(server.data() + colon + 1, end, port).ptr != end || port == 0) {
    throw std::invalid_argument("--server takes 127.x.x.x:PORT or unix:PATH");
  }
  ipv4_address.sin_family = AF_INET;
  ipv4_address.sin_port = htons(port);
  size_ = sizeof ipv4_address;
}

int Connector::open_connection() {
  int fd = check_syscall(socket(address_.ss_family, SOCK_STREAM, 0), "socket");
  if (address_.ss_family == AF_INET) {
    int on = 1;
    check_syscall(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
    // One source address would run out of ports within seconds at a connection per request.
    check_syscall(setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on),
                  "setsockopt");
    sockaddr_in source{.sin_family = AF_INET,
                       .sin_addr = {htonl(INADDR_LOOPBACK + 1 + connection_count_++ % 250)}};
    check_syscall(bind(fd, reinterpret_cast<sockaddr*>(&source), sizeof source), "bind");
  }
  check_syscall(connect(fd, reinterpret_cast<sockaddr*>(&address_), size_), "connect");
  return fd;
}

}  // namespace mcsidecar::bench
