// The meta commands: mg, ms, md, ma, me and mn. Reply flags are in the order of the request's.
// Flags that are newer than memcached 1.6.18 (E, x, and N and s on ms) are validated by the node.
#pragma once

#include "proxy/protocol/client/tokenizer.h"

namespace mcsidecar {

void parse_meta(const TokenList& tokens, ParsedCommand& command);
void write_meta(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out);

}  // namespace mcsidecar
