// XXH3 hashes. Placement and derived keys depend on them, so their results must never change.
#pragma once

#include <cstdint>
#include <string_view>

namespace mcsidecar {

struct Hash128 {
  uint64_t high;
  uint64_t low;
};

uint64_t hash_bytes(std::string_view bytes);
// Short inputs collide under nearby seeds. To hash a pair of values, use combine_hashes().
uint64_t hash_bytes_with_seed(std::string_view bytes, uint64_t seed);
uint64_t combine_hashes(uint64_t first, uint64_t second);
Hash128 hash_bytes_128(std::string_view bytes);

}  // namespace mcsidecar
