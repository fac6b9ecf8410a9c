// The traffic that must not allocate. Every round uses new keys, so a table that grows is detected.
#pragma once

#include <gtest/gtest.h>

#include <string>

namespace mcsidecar {

inline constexpr size_t kClientCount = 48;

// The route's settings, as YAML. Each test runs once for each.
using RouteSettings = const char*;
inline const auto kRouteSettings =
    testing::Values<RouteSettings>("copies: 1", "copies: 3, ttl_jitter: 10%");

std::string make_workload_config(const std::string& nodes, RouteSettings route);

class ClientGroup {
 public:
  virtual void send(size_t client, const std::string& bytes) = 0;
  // Waits for replies that end with `suffix`.
  virtual std::string receive(size_t client, std::string_view suffix) = 0;

 protected:
  ~ClientGroup() = default;
};

// Hits, misses, multigets, writes and a single-flight wait, from `count` clients in all three
// protocols.
void run_workload_round(ClientGroup& clients, int round, size_t count = kClientCount);

}  // namespace mcsidecar
