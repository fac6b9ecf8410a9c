// The settings of a pool. Fields are named after the configuration keys, except `security`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/base/address.h"
#include "proxy/base/security_options.h"
#include "proxy/base/time.h"
#include "routing/placement/placement_options.h"

namespace mcsidecar {

struct NodeOptions {
  Address address;
  std::string name;  // Empty if it is not configured.
  uint32_t weight = 1;
  std::string zone;

  std::string label() const { return name.empty() ? address.text() : name; }
  bool operator==(const NodeOptions&) const = default;
};

struct DiscoverOptions {
  enum class Method : uint8_t { Srv, Dns, Elasticache };

  Method method = Method::Srv;
  Address source;  // An SRV name has no port.
  Duration interval = 10s;
  Duration forget_after = 2min;  // The delay before an absent node is removed.

  bool operator==(const DiscoverOptions&) const = default;
};

// `handover`: key migration on a membership change.
struct HandoverOptions {
  Duration lead = 90s;       // The delay from the announcement to the switch.
  Duration window = 10min;   // The duration of the migration after the switch.
  Duration pause = 200ms;    // Before the switch; covers clock skew and writes in flight.
  bool keep_record = false;  // Persists the record while no change is in progress.

  bool operator==(const HandoverOptions&) const = default;
};

struct PoolOptions {
  std::string name;
  std::vector<NodeOptions> nodes;  // With `discover`, empty until the first result.
  std::optional<DiscoverOptions> discover;
  std::optional<HandoverOptions> handover = HandoverOptions{};
  PlacementOptions placement;
  Duration timeout = 200ms;
  std::string gutter;  // The name of the fallback pool, or empty.
  std::chrono::seconds gutter_ttl = 10s;
  NodeSecurityOptions security;

  bool operator==(const PoolOptions&) const = default;
};

}  // namespace mcsidecar
