// The keys that the sidecar derives from an app's key. This is a stored format.
//
// A derived key ends in "~mcs~", a letter for its kind and one more character:
//   KEY~mcs~c1                     if that is a valid key
//   HEAD<32 hex digits>~mcs~C1     otherwise: up to 64 plain bytes of KEY, then its XXH3-128
// An app key that ends like a derived key is itself stored under a derived one, its alias, so the
// two never collide.
#pragma once

#include <string_view>

#include "proxy/base/byte_order.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

enum class KeyKind : char {
  Alias = 'a',
  Replica = 'c',
  Fence = 'f',
  Gutter = 'g',
  Handover = 'h',
  Lease = 'l',
  Watermark = 'm',
  Namespace = 'n',
  Chunk = 'p',
  Versioned = 'v',
};

inline constexpr std::string_view kDerivedKeyMark = "~mcs~";
inline constexpr size_t kDerivedSuffixSize = kDerivedKeyMark.size() + 2;
inline constexpr size_t kVersionSize = 16;

// The exact, slow form of is_text_key().
bool has_only_text_bytes(std::string_view key);

// False if `key` has a byte that the text protocol cannot carry, so that it is sent as base64.
inline bool is_text_key(std::string_view key) {
  // Almost no key has a byte of 0x20 or less, which can be tested eight bytes at a time.
  constexpr uint64_t kOnes = 0x0101010101010101;
  const auto find_low_bytes = [](const char* bytes) {
    const auto word = load_bytes<uint64_t>({bytes, sizeof kOnes});
    return (word - kOnes * (' ' + 1)) & ~word;
  };
  if (key.size() < sizeof kOnes) return has_only_text_bytes(key);
  const char* const last = &key[key.size() - sizeof kOnes];
  uint64_t found = find_low_bytes(last);
  for (const char* bytes = key.data(); bytes < last; bytes += sizeof kOnes)
    found |= find_low_bytes(bytes);
  return (found & kOnes * 0x80) == 0 || has_only_text_bytes(key);
}

// `index` is one of 0-9 and a-z.
Key make_derived_key(std::string_view key, KeyKind kind, char index = '0');

// The key of replica number `replica`. Replica 0, the primary, uses `key` itself.
Key make_replica_key(std::string_view key, size_t replica);

// A derived key with "~" and a namespace's version before its suffix.
Key make_versioned_key(std::string_view key, std::string_view version);

// True for a key that has a derived key's suffix, or that base64 would make too long.
inline bool needs_alias(std::string_view key) {
  constexpr size_t kMaxBase64KeySize = 186;
  if (key.size() > kMaxBase64KeySize && !has_only_text_bytes(key)) return true;
  if (key.size() < kDerivedSuffixSize) return false;
  key.remove_prefix(key.size() - kDerivedSuffixSize);
  return key.starts_with(kDerivedKeyMark);
}

// The key under which a client's key is stored: its alias if it needs one, or else itself.
Key apply_key_alias(std::string_view key);

}  // namespace mcsidecar
