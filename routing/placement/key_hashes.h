// The key hashes of other clients and proxies, including their deviations from the standard
// algorithms. None of them allocates.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "routing/placement/placement_options.h"

namespace mcsidecar {

struct KeyHasher {
  uint32_t operator()(std::string_view key) const;

  KeyHash hash;
  bool signed_chars = true;
};

std::array<uint32_t, 4> compute_md5_words(std::string_view text);  // Little-endian.
uint32_t compute_sha1_first_word(std::string_view text);           // Big-endian.
uint32_t murmur3(std::string_view text, uint32_t seed);

}  // namespace mcsidecar
