// One client request and its result. Every stored value contains the id of the operation that wrote
// it, so the checkers can trace any value to its write.
#pragma once

#include <string>

#include "tests/sim/scenario.h"

namespace mcsidecar::sim {

enum class CommandType : uint8_t {
  Get,
  Set,
  Add,
  Replace,
  Append,
  Prepend,
  Cas,
  Delete,
  Incr,
  Touch,
  Noop
};
enum class Outcome : uint8_t {
  Unknown,  // The request was quiet, or no reply arrived.
  Ok,
  PreconditionFailed,  // A miss, NOT_FOUND, NOT_STORED or EXISTS.
  Failed,
};

// A store sets a counter to `id * kCounterUnit` and an increment adds its own `id`, so dividing the
// value by kCounterUnit identifies the store.
inline constexpr uint64_t kCounterUnit = 1'000'000;

struct Operation {
  size_t id = 0;  // Index in Simulation::operations; also the stored item's flags.
  CommandType type = CommandType::Noop;
  const KeyInfo* key = nullptr;
  std::string value;
  int32_t ttl = 0;
  const Operation* cas_source = nullptr;  // For a cas, the read that supplied the CAS value.
  bool is_quiet = false;
  bool is_abandoned = false;  // The client never reads the reply.
  bool requests_cas = false;
  bool invalidates_namespace = false;  // Deletes every key on the route.
  bool has_previous_key = false;       // Not the first key of a multiget.
  bool has_next_key = false;           // Not the last key of a multiget.

  size_t connection = 0;
  size_t sidecar = 0;
  size_t worker = 0;    // Index in Simulation::workers.
  size_t burst_id = 0;  // The id of the first operation in the same pipelined write.
  Time send_time{};
  // For a quiet request, the time of the first reply that shows it has completed.
  Time reply_time = kForever;

  Outcome outcome = Outcome::Unknown;
  std::string reply_value;
  uint64_t reply_flags = 0;
  uint64_t reply_cas = 0;

  bool is_hit() const { return type == CommandType::Get && outcome == Outcome::Ok; }
  bool is_in_multiget() const { return has_previous_key || has_next_key; }
  bool is_concatenation() const {
    return type == CommandType::Append || type == CommandType::Prepend;
  }
  bool is_store() const { return type >= CommandType::Set && type <= CommandType::Cas; }
  bool is_unconditional_write() const {
    return type == CommandType::Set || type == CommandType::Delete;
  }
  std::string format_key() const {
    return invalidates_namespace ? key->route->prefix + "*" : key == nullptr ? "" : key->name;
  }
  // Starts with "#id (cCONNECTION sSIDECAR wWORKER)". Times are in milliseconds.
  std::string describe() const;
};

}  // namespace mcsidecar::sim
