// The envelope of a value that is transformed or escaped. This is a stored format; see
// docs/stored-formats.md.
//
//   marker  version  transforms = 0  the app's value, which itself starts with the marker
//   marker  version  transforms      value size  body size  body  appended bytes
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "proxy/base/byte_order.h"

namespace mcsidecar::envelope {

// Neither its first byte nor its last occurs in UTF-8.
inline constexpr std::string_view kMarker =
    "\xf5mcs\x9e\x1b\xd4\x87\xa6\x0c\xe3\xb9\x92\xfa\x8d\xc1";
inline constexpr char kVersion = 1;

using TransformFlags = uint8_t;
inline constexpr TransformFlags kCompressed = 1;
inline constexpr TransformFlags kEncrypted = 2;
inline constexpr TransformFlags kSplit = 4;

struct Sizes {
  Big32 value;
  Big32 body;
};

inline constexpr size_t kEscapeSize = kMarker.size() + 2;
inline constexpr size_t kHeaderSize = kEscapeSize + sizeof(Sizes);

inline bool has_marker(std::string_view value) {
  return value.size() >= kMarker.size() &&
         std::memcmp(value.data(), kMarker.data(), kMarker.size()) == 0;
}

// Whether `front` followed by `back` starts with the marker.
inline bool has_marker(std::string_view front, std::string_view back) {
  return has_marker(front) ||
         (kMarker.starts_with(front) && back.starts_with(kMarker.substr(front.size())));
}

// Whether appending `back` to some value would make it start with the marker.
inline bool may_complete_marker(std::string_view back) {
  for (size_t size = 0; size < kMarker.size(); ++size) {
    if (back.starts_with(kMarker.substr(size))) return true;
  }
  return false;
}

}  // namespace mcsidecar::envelope
