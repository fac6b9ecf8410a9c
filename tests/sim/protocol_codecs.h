// The client side of the text, meta and binary protocols. It does not use the proxy's parsers.
#pragma once

#include <array>

#include "tests/sim/operation.h"

namespace mcsidecar::sim {

struct ProtocolCodec {
  std::string_view name;
  void (*encode_request)(const Operation& operation, std::string& out);
  // Consumes the reply to `operation` from `input`, and stores the result in `operation`. Returns
  // false if the reply is incomplete. Throws if the bytes are not a valid reply to it.
  bool (*parse_reply)(std::string_view& input, Operation& operation);
};

extern const std::array<ProtocolCodec, 3> kProtocolCodecs;

}  // namespace mcsidecar::sim
