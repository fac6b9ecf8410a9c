// Parses text commands with the product's codec, for fakes and for tests of the node codecs.
#pragma once

#include <deque>
#include <memory>

#include "proxy/protocol/client/text_codec.h"

namespace mcsidecar {

// One command, with an exchange for each of its keys.
struct TextCommand {
  // Removes the command's header from `input`, which must have a whole line.
  explicit TextCommand(std::string_view& input) {
    codec.parse(input, command);
    if (!codec.has_more_keys()) keys.emplace_back(command.key.view());
    while (codec.has_more_keys()) keys.emplace_back(codec.take_key(input));
    for (const std::string& key : keys) {
      Exchange& exchange = exchanges.emplace_back(command.request, HashedKey(key));
      exchange.wire.fields = command.request.requested_fields;
      exchange.wire.no_bump = command.request.no_bump;
    }
  }

  // Encodes the reply of `exchange`, which is one of `exchanges`, for the client.
  void write_reply(const Exchange& exchange, WriteBuffer& output) {
    codec.write(command.reply_context, exchange, &exchange == &exchanges.back(), output);
  }

  TextCodec codec;
  ParsedCommand command;
  std::deque<std::string> keys;
  std::deque<Exchange> exchanges;
};

}  // namespace mcsidecar
