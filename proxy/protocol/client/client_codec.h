// Parses a client's commands and encodes their replies. Invalid input gets the error that memcached
// 1.6.18 sends. A codec parses only command headers; the CommandReader reads the values.
#pragma once

#include <string_view>

#include "proxy/base/write_buffer.h"
#include "proxy/protocol/exchange.h"

namespace mcsidecar {

// The memcached version that the sidecar reports. Clients accept only digits and dots here.
inline constexpr std::string_view kProtocolVersion = "1.6.18";

// The protocol details that are needed to encode a reply. Routes never see them.
struct ReplyContext {
  enum class Form : uint8_t { Line, Values, Classic, Meta, Binary };

  Form form = Form::Line;
  bool quiet = false;        // noreply, meta q, or a binary quiet command.
  bool in_multiget = false;  // The client requested several keys together.
  bool shows_cas = false;    // gets and gats.
  bool is_base64 = false;
  uint8_t opcode = 0;
  uint16_t status = 0;  // The binary status of an Op::None.
  uint32_t opaque = 0;
  std::string_view line;  // Static text: the reply to an Op::None, or the word for success.
  SmallString<20> meta_flags;
  SmallString<32> meta_opaque;
};

// A client's command, without its keys.
struct Command {
  Request request;
  ReplyContext reply_context;
};

// The output of ClientCodec::parse.
struct ParsedCommand : Command {
  ParsedCommand() {}  // Not defaulted, which would zero the key's storage.

  std::optional<uint32_t> value_size;  // Set if a value follows the header.
  Key key;                             // Unused for a get line; see TextCodec::take_key.
};

enum class ParseResult : uint8_t {
  NeedMore,
  Command,
  LastCommand,  // Close the connection after the reply.
};

class ClientCodec {
 public:
  // Parses the front of `input` into a default-constructed `command`, and removes the used bytes.
  virtual ParseResult parse(std::string_view& input, ParsedCommand& command) = 0;
  // Encodes the reply for one key. `is_last_key` is false for all but the last of a get line.
  virtual void write(const ReplyContext& context, const Exchange& exchange, bool is_last_key,
                     WriteBuffer& out) = 0;

 protected:
  ~ClientCodec() = default;
};

// The text protocol's line for an error reply, without CR LF.
std::string_view get_error_line(const Request& request, const Reply& reply);

}  // namespace mcsidecar
