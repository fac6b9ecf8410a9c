// The classic text commands other than get, gets, gat and gats.
#pragma once

#include "proxy/protocol/client/tokenizer.h"

namespace mcsidecar {

inline constexpr std::string_view kBadExptime = "CLIENT_ERROR invalid exptime argument";

ParseResult parse_classic(const TokenList& tokens, ParsedCommand& command);
void write_classic(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out);

// Sets the error reply of a storage command whose value did not end in CR LF.
void reject_bad_chunk(Command& command);

}  // namespace mcsidecar
