#include "proxy/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace mcsidecar {

uint64_t hash_bytes(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t hash_bytes_with_seed(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t combine_hashes(uint64_t first, uint64_t second) {
  const std::array pair{first, second};
  return XXH3_64bits(pair.data(), sizeof pair);
}

Hash128 hash_bytes_128(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

}  // namespace mcsidecar
