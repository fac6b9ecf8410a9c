// The interface of every layer between a client's pipeline and a node.
#pragma once

#include <string>
#include <vector>

#include "routing/call.h"

namespace mcsidecar {

// The layers that a key passes through and the items that hold it, for `mcsidecar explain`.
struct RouteTrace {
  struct Replica {
    std::string node;
    std::string key;
  };
  std::vector<std::string> patterns;
  std::vector<Replica> replicas;
};

// What a client's pipeline must do so that a call takes effect in the order it was sent.
enum class Ordering : uint8_t {
  Pipelined,  // Nothing: writes to its key go to the node's queue in submission order.
  PerKey,     // Submit it only after earlier writes to its key have completed.
  Barrier,    // Submit it after all earlier commands have completed, and before no later one.
};

// A layer's position in a chain, from the client to the nodes. A chain has each stage at most once.
enum class Stage : uint8_t {
  LocalCache,     // Needs the client's key, so it is above KeyMapping.
  KeyMapping,     // The stages below see the key that is stored.
  WriteFencing,   // Must see every miss that reaches the client, including Revalidation's.
  TtlAdjustment,  // Needs the client's TTL, and chooses one TTL for all replicas.
  Revalidation,   // Above MissHandling, which would find the value that this stage hides.
  MissHandling,   // Shares decoded values, and treats an undecodable one as a miss.
  ValueEncoding,  // Encodes once for all replicas, and reserves space for Fallback's header.
  Fallback,       // Applies only when every replica is down.
  Replication,    // Sends the primary's calls down, and the other replicas' to their nodes.
  Migration,      // Selects nodes itself, so nothing but the pool can be below it.
  Placement,
};

// Each layer declares these as `kTraits`, and RouteChain checks them.
struct RouteTraits {
  Stage stage;
  uint8_t handler_count = 1;  // The most completion handlers that it has on one call at a time.
};

class Route {
 public:
  virtual ~Route() = default;

  // See call.h for the completion contract.
  virtual void submit(Call& call) = 0;

  // The strictest ordering that this layer or a lower one needs for `call`.
  virtual Ordering get_ordering(const Call& call) const = 0;

  // Appends this layer and the lower ones to `trace`, without I/O.
  virtual void describe(const HashedKey& key, RouteTrace& trace) const = 0;
};

}  // namespace mcsidecar
