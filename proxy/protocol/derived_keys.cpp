#include "proxy/protocol/derived_keys.h"

#include <algorithm>

namespace mcsidecar {

namespace {

constexpr size_t kMaxHeadSize = 64;

bool is_text_byte(char byte) {
  return byte != ' ' && byte != '\n' && byte != '\r' && byte != '\0';
}

Key derive_key(std::string_view key, std::string_view tag, KeyKind kind, char index) {
  const bool fits = key.size() + tag.size() + kDerivedSuffixSize <= kMaxKeySize && is_text_key(key);
  Key derived;
  if (fits) {
    derived.append(key);
  } else {
    for (const char byte : key.substr(0, kMaxHeadSize)) {
      derived.push_back(is_text_byte(byte) ? byte : '_');
    }
    const Hash128 hash = hash_bytes_128(key);
    std::array<char, 32> digits{};
    write_text(digits.data(), Hex{hash.high}, Hex{hash.low});
    derived.append({digits.data(), digits.size()});
  }
  derived.append(tag);
  derived.append(kDerivedKeyMark);
  const char letter = static_cast<char>(kind);
  derived.push_back(fits ? letter : static_cast<char>(letter - 'a' + 'A'));
  derived.push_back(index);
  return derived;
}

}  // namespace

bool has_only_text_bytes(std::string_view key) {
  return std::ranges::all_of(key, is_text_byte);
}

Key make_derived_key(std::string_view key, KeyKind kind, char index) {
  return derive_key(key, {}, kind, index);
}

Key make_versioned_key(std::string_view key, std::string_view version) {
  SmallString<1 + kVersionSize> tag("~");
  tag.append(version);
  return derive_key(key, tag, KeyKind::Versioned, '0');
}

Key make_replica_key(std::string_view key, size_t replica) {
  if (replica == 0) return Key(key);
  return make_derived_key(key, KeyKind::Replica, static_cast<char>('0' + replica));
}

Key apply_key_alias(std::string_view key) {
  return needs_alias(key) ? make_derived_key(key, KeyKind::Alias) : Key(key);
}

}  // namespace mcsidecar
