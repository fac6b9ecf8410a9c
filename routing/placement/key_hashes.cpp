#include "routing/placement/key_hashes.h"

// Enables the deprecated MD5 and SHA-1 functions. Their EVP replacements allocate on every call.
#define OPENSSL_API_COMPAT 10101
#include <openssl/md5.h>
#include <openssl/sha.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <utility>

#include "proxy/base/string_util.h"

namespace mcsidecar {
namespace {

// Removes up to `count` bytes and returns them as a little-endian number.
uint32_t take_little_endian(std::string_view& text, size_t count = 4) {
  count = std::min(count, text.size());
  uint32_t word = 0;
  for (size_t i = 0; i < count; ++i) word |= uint32_t{as_bytes(text)[i]} << (8 * i);
  text.remove_prefix(count);
  return word;
}

uint32_t extend_char(char c, bool signed_chars) {
  const uint32_t byte = static_cast<unsigned char>(c);
  return signed_chars && byte >= 0x80 ? byte | 0xFFFFFF00 : byte;
}

uint32_t one_at_a_time(std::string_view key, bool signed_chars) {
  uint32_t h = 0;
  for (const char c : key) {
    h = (h + extend_char(c, signed_chars)) * 1025;
    h ^= h >> 6;
  }
  h *= 9;
  return (h ^ (h >> 11)) * 32769;
}

struct FnvParameters {
  uint32_t offset_basis;
  uint32_t prime;
};
constexpr FnvParameters kFnv32{0x811C9DC5, 0x01000193};
constexpr FnvParameters kFnv64{0x84222325,
                               0x1B3};  // The low halves: only 32 bits of the result are used.

uint32_t fnv1(FnvParameters fnv, std::string_view key, bool signed_chars) {
  uint32_t h = fnv.offset_basis;
  for (const char c : key) h = (h * fnv.prime) ^ extend_char(c, signed_chars);
  return h;
}

uint32_t fnv1a(FnvParameters fnv, std::string_view key, bool signed_chars) {
  uint32_t h = fnv.offset_basis;
  for (const char c : key) h = (h ^ extend_char(c, signed_chars)) * fnv.prime;
  return h;
}

// XMODEM's CRC, except that twemproxy keeps the bits that are shifted past the 16th.
uint32_t unmasked_crc16(std::string_view key) {
  uint32_t h = 0;
  for (const char c : key) {
    uint32_t x = ((h >> 8) ^ extend_char(c, false)) & 0xFF;
    x ^= x >> 4;
    h = (h << 8) ^ (((x << 12) ^ (x << 5) ^ x) & 0xFFFF);
  }
  return h;
}

uint32_t standard_crc32(std::string_view key) {
  return static_cast<uint32_t>(crc32_z(0, as_bytes(key), key.size()));
}

// Paul Hsieh's SuperFastHash, with an initial value of 0 instead of the key length.
uint32_t hsieh(std::string_view key, bool signed_chars) {
  uint32_t h = 0;
  while (key.size() >= 4) {
    h += take_little_endian(key, 2);
    h ^= (h << 16) ^ (take_little_endian(key, 2) << 11);
    h += h >> 11;
  }
  const auto avalanche = [&h](int left, int right) {
    h ^= h << left;
    h += h >> right;
  };
  const size_t tail_size = key.size();
  h += take_little_endian(key, 2);
  if (tail_size == 1) avalanche(10, 1);
  if (tail_size == 2) avalanche(11, 17);
  if (tail_size == 3) {
    h ^= (h << 16) ^ (extend_char(key[0], signed_chars) << 18);
    h += h >> 11;
  }
  avalanche(3, 5);
  avalanche(4, 17);
  avalanche(25, 6);
  return h;
}

uint32_t murmur2(std::string_view key, uint32_t seed) {
  constexpr uint32_t kFactor = 0x5BD1E995;
  uint32_t h = seed ^ static_cast<uint32_t>(key.size());
  while (key.size() >= 4) {
    const uint32_t word = take_little_endian(key) * kFactor;
    h = (h * kFactor) ^ ((word ^ (word >> 24)) * kFactor);
  }
  if (!key.empty()) h = (h ^ take_little_endian(key)) * kFactor;
  h = (h ^ (h >> 13)) * kFactor;
  return h ^ (h >> 15);
}

// Bob Jenkins's lookup3. The steps of its mix() and final() macros differ only in the rotation and
// in a cyclic shift of the three state words, so each macro is a loop here.
uint32_t lookup3(std::string_view key, uint32_t seed) {
  std::array<uint32_t, 3> words{};
  words.fill(0xDEADBEEF + static_cast<uint32_t>(key.size()) + seed);
  if (key.empty()) return words[2];
  size_t step = 0;
  const auto word = [&](size_t offset) -> uint32_t& { return words[(step + offset) % 3]; };
  while (true) {
    for (uint32_t& sum : words) sum += take_little_endian(key);
    if (key.empty()) break;
    for (const int rotation : {4, 6, 8, 16, 19, 4}) {
      word(0) = (word(0) - word(2)) ^ std::rotl(word(2), rotation);
      word(2) += word(1);
      ++step;
    }
  }
  for (const int rotation : {14, 11, 25, 16, 4, 14, 24}) {
    word(2) = (word(2) ^ word(1)) - std::rotl(word(1), rotation);
    ++step;
  }
  return words[2];
}

}  // namespace

uint32_t KeyHasher::operator()(std::string_view key) const {
  const uint32_t murmur_seed = 0xDEADBEEF * static_cast<uint32_t>(key.size());
  switch (hash) {
    case KeyHash::OneAtATime: return one_at_a_time(key, signed_chars);
    case KeyHash::Md5: return compute_md5_words(key)[0];
    case KeyHash::Crc16: return unmasked_crc16(key);
    case KeyHash::Crc32: return (standard_crc32(key) >> 16) & 0x7FFF;
    case KeyHash::Crc32a: return standard_crc32(key);
    case KeyHash::Fnv1x64: return fnv1(kFnv64, key, signed_chars);
    case KeyHash::Fnv1a64: return fnv1a(kFnv64, key, signed_chars);
    case KeyHash::Fnv1x32: return fnv1(kFnv32, key, signed_chars);
    case KeyHash::Fnv1a32: return fnv1a(kFnv32, key, signed_chars);
    case KeyHash::Hsieh: return hsieh(key, signed_chars);
    case KeyHash::Murmur: return murmur2(key, murmur_seed);
    case KeyHash::Murmur3: return murmur3(key, murmur_seed);
    case KeyHash::Jenkins: return lookup3(key, 13);
  }
  std::unreachable();
}

std::array<uint32_t, 4> compute_md5_words(std::string_view text) {
  std::array<uint32_t, 4> words{};
  MD5(as_bytes(text), text.size(), reinterpret_cast<unsigned char*>(words.data()));
  for (uint32_t& word : words) boost::endian::little_to_native_inplace(word);
  return words;
}

uint32_t compute_sha1_first_word(std::string_view text) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA_CTX context;
  SHA1_Init(&context);
  SHA1_Update(&context, text.data(), text.size());
  SHA1_Final(digest.data(), &context);
  return boost::endian::load_big_u32(digest.data());
}

uint32_t murmur3(std::string_view text, uint32_t seed) {
  const auto scramble = [](uint32_t word) { return std::rotl(word * 0xCC9E2D51, 15) * 0x1B873593; };
  const auto length = static_cast<uint32_t>(text.size());
  uint32_t h = seed;
  while (text.size() >= 4)
    h = std::rotl(h ^ scramble(take_little_endian(text)), 13) * 5 + 0xE6546B64;
  h ^= scramble(take_little_endian(text)) ^ length;
  h = (h ^ (h >> 16)) * 0x85EBCA6B;
  h = (h ^ (h >> 13)) * 0xC2B2AE35;
  return h ^ (h >> 16);
}

}  // namespace mcsidecar
