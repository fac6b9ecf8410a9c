// The binary protocol. A packet whose sizes do not fit its opcode gets an error and closes the
// connection, as in memcached.
#pragma once

#include "proxy/protocol/client/client_codec.h"

namespace mcsidecar {

class BinaryCodec final : public ClientCodec {
 public:
  ParseResult parse(std::string_view& input, ParsedCommand& command) override;
  void write(const ReplyContext& context, const Exchange& exchange, bool is_last_key,
             WriteBuffer& out) override;
};

}  // namespace mcsidecar
