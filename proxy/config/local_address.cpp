#include "proxy/config/local_address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

namespace mcsidecar {
namespace {

bool reaches_listener(const Address& node, const Address& listener) {
  const auto is_localhost = [](const std::string& host) {
    return host == "127.0.0.1" || host == "::1" || host == "localhost";
  };
  if (node == listener) return true;
  if (node.port != listener.port || !is_localhost(node.host)) return false;
  if (listener.host == "0.0.0.0") return node.host != "::1";
  return listener.host == "::" || listener.host == "localhost" ||
         (node.host == "localhost" && is_localhost(listener.host));
}

}  // namespace

bool is_local_address(const Address& address) {
  constexpr uint8_t kLoopbackNetwork = 127;
  std::array<uint8_t, 4> v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, address.host.c_str(), v4.data()) == 1) return v4[0] == kLoopbackNetwork;
  if (inet_pton(AF_INET6, address.host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return address.is_unix() || address.host == "localhost";
}

bool is_own_address(const Config& config, const Address& node) {
  if (config.listen.empty()) return reaches_listener(node, {"localhost", kMemcachedPort});
  return std::ranges::any_of(
      config.listen, [&](const Address& listener) { return reaches_listener(node, listener); });
}

std::expected<void, std::string> check_for_proxy_loop(const Config& config) {
  for (const PoolOptions& pool : config.pools) {
    for (const NodeOptions& node : pool.nodes) {
      if (!is_own_address(config, node.address)) continue;
      return std::unexpected(
          "node " + node.address.text() +
          " is this sidecar's own address; use --listen or `listen` to choose another");
    }
  }
  return {};
}

}  // namespace mcsidecar
