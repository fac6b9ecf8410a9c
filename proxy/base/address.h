// A listen or connect address as configured. Host names are not resolved here.
#pragma once

#include <cstdint>
#include <string>

namespace mcsidecar {

inline constexpr uint16_t kMemcachedPort = 11211;

bool is_ipv4(const std::string& host);
bool is_ipv6(const std::string& host);
inline bool is_ip(const std::string& host) {
  return is_ipv4(host) || is_ipv6(host);
}

struct Address {
  std::string host;  // A name or an IP address, without brackets. Empty for a Unix socket.
  uint16_t port = 0;
  std::string path;  // Set for a Unix socket only.

  bool is_unix() const { return !path.empty(); }
  bool operator==(const Address&) const = default;

  // "host:port", "[::1]:port" or "unix:/path".
  std::string text() const {
    if (is_unix()) return "unix:" + path;
    return (host.contains(':') ? "[" + host + "]" : host) + ":" + std::to_string(port);
  }
};

}  // namespace mcsidecar
