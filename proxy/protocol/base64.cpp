#include "proxy/protocol/base64.h"

#include <openssl/evp.h>

namespace mcsidecar {

namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";

}  // namespace

void print_base64(WriteBuffer& out, std::string_view key) {
  std::array<unsigned char, kMaxKeySize * 2> text{};
  const int size = EVP_EncodeBlock(text.data(), as_bytes(key), static_cast<int>(key.size()));
  out.print(std::string_view(reinterpret_cast<char*>(text.data()), static_cast<size_t>(size)));
}

std::optional<Key> decode_base64_key(std::string_view text) {
  Key filtered;
  for (const char byte : text) {
    if (kAlphabet.contains(byte)) filtered.push_back(byte);
  }
  if (filtered.empty() || filtered.size() % 4 != 0) return std::nullopt;

  const size_t padding_index = std::min(filtered.view().find('='), filtered.size() - 1);
  const std::string_view used = filtered.view().substr(0, padding_index / 4 * 4 + 4);
  const auto padding = static_cast<int>(std::ranges::count(used, '='));
  std::array<unsigned char, kMaxKeySize> bytes{};
  const int size = EVP_DecodeBlock(bytes.data(), as_bytes(used), static_cast<int>(used.size()));
  if (padding > 2 || size <= padding) return std::nullopt;
  return Key({reinterpret_cast<char*>(bytes.data()), static_cast<size_t>(size - padding)});
}

}  // namespace mcsidecar
