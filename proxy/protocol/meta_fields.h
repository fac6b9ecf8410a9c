// The meta protocol's letters for an item's fields, shared by the client and node codecs.
#pragma once

#include <string_view>

#include "proxy/base/write_buffer.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

// In the order of StoreMode.
inline constexpr std::string_view kStoreModeLetters = "SERAP";

constexpr FieldMask get_field_for_flag(char letter) {
  switch (letter) {
    case 'v': return kValue;
    case 'f': return kFlags;
    case 'c': return kCas;
    case 's': return kSize;
    case 't': return kTtl;
    case 'l': return kIdleTime;
    case 'h': return kWasFetched;
    default: return 0;
  }
}

inline void print_field(char letter, const Reply& reply, WriteBuffer& out) {
  switch (letter) {
    case 'f': return out.print(" f", reply.flags);
    case 'c': return out.print(" c", reply.cas);
    case 's': return out.print(" s", reply.size);
    case 't': return out.print(" t", reply.ttl);
    case 'l': return out.print(" l", reply.idle_time);
    case 'h': return out.print(reply.was_fetched ? " h1" : " h0");
    default: return;
  }
}

// Parses one flag of a node's reply. Returns false for a flag that the sidecar never requests.
inline bool parse_field(std::string_view token, Reply& reply) {
  const auto parse_into = [&]<typename T>(T& field) {
    const auto number = parse_number<T>(token.substr(1));
    field = number.value_or(0);
    return number.has_value();
  };
  reply.present_fields |= get_field_for_flag(token.front());
  switch (token.front()) {
    case 'f': return parse_into(reply.flags);
    case 'c': return parse_into(reply.cas);
    case 's': return parse_into(reply.size);
    case 't': return parse_into(reply.ttl);
    case 'l': return parse_into(reply.idle_time);
    case 'h': reply.was_fetched = token == "h1"; return true;
    case 'W': reply.won = true; return true;
    case 'X': reply.stale = true; return true;
    case 'Z': reply.claimed = true; return true;
    default: return false;
  }
}

}  // namespace mcsidecar
