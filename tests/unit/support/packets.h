// Encodes binary-protocol packets byte by byte, independently of the product's own structs.
#pragma once

#include <cstdint>
#include <string>

namespace mcsidecar {

inline std::string encode_big_endian(uint64_t number, size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

struct Packet {
  uint8_t opcode = 0;
  uint16_t status = 0;
  uint64_t cas = 0;
  std::string extras = {};
  std::string key = {};
  std::string value = {};

  std::string encode_request() const { return encode(0x80); }
  std::string encode_response() const { return encode(0x81); }

  std::string encode(uint8_t magic) const {
    const std::string body = extras + key + value;
    return encode_big_endian(magic, 1) + encode_big_endian(opcode, 1) +
           encode_big_endian(key.size(), 2) + encode_big_endian(extras.size(), 1) + '\0' +
           encode_big_endian(status, 2) + encode_big_endian(body.size(), 4) + "opaq" +
           encode_big_endian(cas, 8) + body;
  }
};

}  // namespace mcsidecar
