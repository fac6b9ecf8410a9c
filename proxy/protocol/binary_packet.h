// The binary protocol's packet header, opcodes and statuses.
#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/base/byte_order.h"

namespace mcsidecar::binary {

inline constexpr uint8_t kRequestMagic = 0x80;
inline constexpr uint8_t kResponseMagic = 0x81;

// The non-quiet form of each opcode.
inline constexpr uint8_t kGet = 0x00;
inline constexpr uint8_t kSet = 0x01;
inline constexpr uint8_t kAdd = 0x02;
inline constexpr uint8_t kReplace = 0x03;
inline constexpr uint8_t kDelete = 0x04;
inline constexpr uint8_t kIncrement = 0x05;
inline constexpr uint8_t kDecrement = 0x06;
inline constexpr uint8_t kFlush = 0x08;
inline constexpr uint8_t kVersion = 0x0b;
inline constexpr uint8_t kAppend = 0x0e;
inline constexpr uint8_t kPrepend = 0x0f;
inline constexpr uint8_t kStats = 0x10;
inline constexpr uint8_t kTouch = 0x1c;
inline constexpr uint8_t kGat = 0x1d;
inline constexpr uint8_t kSaslList = 0x20;
inline constexpr uint8_t kSaslAuth = 0x21;
inline constexpr uint8_t kSaslStep = 0x22;

inline constexpr std::string_view kSaslPlain = "PLAIN";

struct Header {
  uint8_t magic;
  uint8_t opcode;
  Big16 key_size;
  uint8_t extras_size;
  uint8_t data_type;
  Big16 status;
  Big32 body_size;
  Big32 opaque;
  Big64 cas;
};
static_assert(sizeof(Header) == 24);

struct StoreExtras {
  Big32 flags;
  Big32 ttl;
};

struct ArithmeticExtras {
  Big64 delta;
  Big64 initial;
  Big32 ttl;
};

// An arithmetic command with this TTL does not create a missing counter.
inline constexpr uint32_t kDoNotCreate = 0xffffffff;

inline constexpr uint16_t kSuccess = 0x00;
inline constexpr uint16_t kNotFound = 0x01;
inline constexpr uint16_t kExists = 0x02;
inline constexpr uint16_t kTooLarge = 0x03;
inline constexpr uint16_t kInvalidArguments = 0x04;
inline constexpr uint16_t kNotStored = 0x05;
inline constexpr uint16_t kNonNumeric = 0x06;
inline constexpr uint16_t kAuthError = 0x20;
inline constexpr uint16_t kUnknownCommand = 0x81;
inline constexpr uint16_t kOutOfMemory = 0x82;
inline constexpr uint16_t kTemporaryFailure = 0x86;

}  // namespace mcsidecar::binary
