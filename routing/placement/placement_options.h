// How a pool maps keys to nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mcsidecar {

// Every mode except Native is compatible with the client or proxy of that name.
enum class PlacementMode : uint8_t {
  Native,
  Twemproxy,
  Libmemcached,
  LibmemcachedKetama,
  LibmemcachedKetamaWeighted,
  Spymemcached,
  SpymemcachedKetama,
  Gomemcache,
  Pymemcache,
  Dalli,
  MemcachedProxy,
};

// The names are twemproxy's, except Murmur3, which is libmemcached's.
enum class KeyHash : uint8_t {
  OneAtATime,
  Md5,
  Crc16,
  Crc32,
  Crc32a,
  Fnv1x64,
  Fnv1a64,
  Fnv1x32,
  Fnv1a32,
  Hsieh,
  Murmur,
  Murmur3,
  Jenkins,
};

struct PlacementOptions {
  PlacementMode mode = PlacementMode::Native;
  std::string hash_tag;         // Two characters, or empty.
  std::string key_prefix;       // Removed from the start of a key before hashing.
  std::optional<KeyHash> hash;  // Overrides the mode's default hash.
  bool signed_chars = true;     // C's `char` is signed on x86 and unsigned on Linux ARM.
  bool modula = false;          // twemproxy's `distribution: modula`, instead of ketama.
  bool bytes_keys = false;      // The app passes keys to pymemcache as `bytes`, not `str`.

  // For gomemcache, whose server list may repeat a node: the node index at each position. If it
  // is empty, each node is listed once.
  std::vector<uint16_t> listing;

  bool operator==(const PlacementOptions&) const = default;
};

}  // namespace mcsidecar
