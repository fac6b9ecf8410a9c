// The request and reply model. The text, meta and binary protocols all map onto it, and routes see
// nothing else. A Request has no key, so that all keys of a multiget can share one.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "proxy/base/hash.h"
#include "proxy/base/shared_buffer.h"
#include "proxy/base/small_string.h"

namespace mcsidecar {

inline constexpr size_t kMaxKeySize = 250;
// memcached reads a larger TTL as a Unix time.
inline constexpr int32_t kMaxRelativeTtl = 30 * 24 * 60 * 60;
// A CAS value that no node issues. It is below 2^63, for clients that parse it as signed.
inline constexpr uint64_t kUnmatchableCas = INT64_MAX;

using Key = SmallString<kMaxKeySize>;

// A view of a key, with its hash. The bytes must outlive it.
struct HashedKey {
  explicit HashedKey(std::string_view key) : bytes(key), hash(hash_bytes(key)) {}
  HashedKey(std::string_view key, uint64_t key_hash) : bytes(key), hash(key_hash) {}

  std::string_view bytes;
  uint64_t hash;
};

enum class Op : uint8_t {
  None,   // Answered without a node: version, no-op or malformed input.
  Get,    // A read without side effects, which may be coalesced and retried.
  Touch,  // A read that changes or reports access metadata: touch, gat, mg with T, N, R, h, l or u.
  Store,
  Delete,
  Increment,
  Decrement,
  Inspect,  // The meta protocol's "me".
  Flush,
  Stats,  // The key is the subcommand.
  Login,  // From the sidecar to a node. The value holds the credentials.
};

enum class StoreMode : uint8_t { Set, Add, Replace, Append, Prepend };

// Why the value of a store was not buffered. The store then fails as it would on a node, which for
// a set means that the existing item is deleted.
enum class ValueRejection : uint8_t { None, OutOfMemory, TooLarge };

// A set of an item's fields.
using FieldMask = uint8_t;
inline constexpr FieldMask kValue = 1;
inline constexpr FieldMask kFlags = 2;
inline constexpr FieldMask kCas = 4;
inline constexpr FieldMask kSize = 8;
inline constexpr FieldMask kTtl = 16;
inline constexpr FieldMask kIdleTime = 32;
inline constexpr FieldMask kWasFetched = 64;
inline constexpr FieldMask kRecacheState = 128;  // The meta protocol's W, X and Z.

struct Request {
  Op op = Op::None;
  StoreMode mode = StoreMode::Set;
  FieldMask requested_fields = 0;
  bool is_meta = false;        // The meta commands' rules apply where they differ from the classic.
  bool has_text_keys = false;  // is_text_key() is known to hold for each of its keys.
  bool invalidate = false;     // Meta I: mark the item stale.
  bool no_bump = false;        // Meta u: do not update the item's LRU position.
  bool drop_value = false;     // Meta x: keep the item and remove its value.
  ValueRejection value_rejection = ValueRejection::None;
  uint32_t flags = 0;
  std::optional<int32_t> ttl;
  std::optional<int32_t> create_ttl;   // Meta N: create the item if it is missing.
  std::optional<int32_t> recache_ttl;  // Meta R: win the recache token below this remaining TTL.
  SmallString<4> ttl_order;            // Meta t, T, N and R apply in the order they were sent.
  std::optional<uint64_t> cas;
  std::optional<uint64_t> new_cas;  // Meta E.
  uint64_t delta = 1;
  uint64_t initial = 0;
  SharedBuffer value;

  // Whether it applies to one item.
  bool has_key() const { return op >= Op::Get && op <= Op::Inspect; }
  bool is_arithmetic() const { return op == Op::Increment || op == Op::Decrement; }
  // Any read, with or without the value.
  bool is_fetch() const { return op == Op::Get || op == Op::Touch; }
  // A fetch that counts as a hit or a miss: all but a touch without the value.
  bool is_read() const { return op == Op::Get || (op == Op::Touch && requests(kValue)); }
  bool requests(FieldMask fields) const { return (requested_fields & fields) != 0; }

  // An unconditional set or delete: its result does not depend on the existing item.
  bool overwrites() const {
    return !cas && (op == Op::Delete || (op == Op::Store && mode == StoreMode::Set));
  }
  // Whether the item has exactly `value` and `flags` after success.
  bool stores_whole_value() const {
    return op == Op::Store && mode != StoreMode::Append && mode != StoreMode::Prepend &&
           !invalidate;
  }
};

enum class Status : uint8_t {
  Ok,    // Hit, stored, deleted, touched or incremented.
  Miss,  // Also NOT_FOUND.
  NotStored,
  Exists,
  NonNumeric,
  TooLarge,
  Error,        // Reply::value is the error line, and Reply::error_kind classifies it.
  OutOfMemory,  // The value, of Reply::size bytes, did not fit in this sidecar's memory.
  NodeFailed,   // No reply arrived. The request may or may not have taken effect.
  NodeDown,     // The request was not sent.
};

// The errors that code must distinguish within Status::Error.
enum class ErrorKind : uint8_t { Other, OutOfMemory, Unauthenticated, UnknownCommand, FlushDenied };

inline constexpr std::string_view kUnauthenticatedLine = "CLIENT_ERROR unauthenticated";
inline constexpr std::string_view kFlushDeniedLine = "CLIENT_ERROR flush_all not allowed";
inline constexpr std::string_view kUnknownCommandLine = "ERROR";

struct Reply {
  Status status = Status::Ok;
  ErrorKind error_kind = ErrorKind::Other;
  FieldMask present_fields = 0;
  bool won = false;      // Meta W: this reader has the recache token.
  bool stale = false;    // Meta X.
  bool claimed = false;  // Meta Z: another reader has the recache token.
  bool was_fetched = false;
  bool invalidation_queued = false;  // A failed set or delete, whose key will be deleted later.
  bool is_ttl_capped = false;        // `ttl` is shorter than the TTL that the writer set.
  uint32_t flags = 0;
  uint32_t size = 0;
  uint32_t idle_time = 0;
  int64_t ttl = -1;  // Remaining seconds, or -1 for no expiry.
  uint64_t cas = 0;
  SharedBuffer value;  // Also a counter's digits, and the text of Inspect, Stats and Error.

  static Reply make_error(MemoryPool& memory, std::string_view line,
                          ErrorKind kind = ErrorKind::Other) {
    return {.status = Status::Error, .error_kind = kind, .value = SharedBuffer(memory, line)};
  }

  // Allocates `value` for the caller to fill. On failure the status becomes OutOfMemory.
  bool allocate_value(MemoryPool& memory, size_t bytes) {
    const bool fits = memory.can_allocate(bytes);
    if (fits) {
      value = SharedBuffer(memory, bytes);
    } else {
      status = Status::OutOfMemory;
    }
    return fits;
  }

  bool ok() const { return status == Status::Ok; }
  bool is_miss() const { return status == Status::Miss; }
  bool is_node_failure() const {
    return status == Status::NodeFailed || status == Status::NodeDown;
  }
  // The request's condition did not hold, so the item is unchanged.
  bool is_precondition_failure() const {
    return status >= Status::Miss && status <= Status::NonNumeric;
  }
  bool is_error() const { return status >= Status::TooLarge; }

  // A copy for one of several readers. Only the first gets the recache token.
  Reply copy_for_reader() {
    Reply copy = *this;
    claimed |= std::exchange(won, false);
    return copy;
  }
};

}  // namespace mcsidecar
