// The settings of a route's patterns. Fields are named after the configuration keys.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "proxy/base/time.h"

namespace mcsidecar {

struct JitterOptions {
  enum class Direction : uint8_t { Shorten, Extend };
  struct Commands {
    bool set = true;
    bool add = false;
    bool replace = false;
    bool cas = false;

    bool operator==(const Commands&) const = default;
  };

  double by = 0.1;  // The largest change, as a fraction of the TTL.
  std::chrono::seconds max = 5min;
  Direction direction = Direction::Shorten;
  Commands commands;

  bool operator==(const JitterOptions&) const = default;
};

struct StampedeOptions {
  Duration max_wait = 200ms;
  std::chrono::seconds serve_stale = 0s;
  bool refresh_early = false;
  bool reject_stale_fills = false;

  bool operator==(const StampedeOptions&) const = default;
};

struct NearCacheOptions {
  Duration max_age = 1s;
  size_t size = size_t{16} << 20;

  bool operator==(const NearCacheOptions&) const = default;
};

struct NamespaceOptions {
  static constexpr unsigned kMaxSegment = 16;

  uint32_t segments = 0;  // The lowest bit is the key's first segment.

  bool operator==(const NamespaceOptions&) const = default;
};

struct CompressOptions {
  size_t min_size = 1024;

  bool operator==(const CompressOptions&) const = default;
};

struct SplitOptions {
  size_t max_size = size_t{32} << 20;

  bool operator==(const SplitOptions&) const = default;
};

struct EncryptOptions {
  using Secret = std::array<uint8_t, 32>;

  std::vector<Secret> keys;

  bool operator==(const EncryptOptions&) const = default;
};

struct ValueOptions {
  std::optional<CompressOptions> compress;
  std::optional<SplitOptions> split;
  std::optional<EncryptOptions> encrypt;

  bool operator==(const ValueOptions&) const = default;
};

}  // namespace mcsidecar
