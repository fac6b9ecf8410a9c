#include "proxy/protocol/client/classic_commands.h"

#include <algorithm>

namespace mcsidecar {

namespace {

struct ClassicCommand {
  std::string_view name;
  size_t min_tokens;
  size_t max_tokens;
  RequestOrLocalReply (*parse_arguments)(const TokenList&, ParsedCommand&);
  Op op = Op::None;
  std::string_view success_line = {};
  StoreMode mode = StoreMode::Set;
};

RequestOrLocalReply parse_store(const TokenList& tokens, ParsedCommand& command) {
  Request& request = command.request;
  const auto flags = parse_lenient_unsigned(tokens[2]);
  const auto length = parse_lenient_length(tokens[4]);
  request.ttl = parse_lenient_signed(tokens[3]);
  if (!flags || !request.ttl || !length) return std::unexpected(kBadFormat);
  if (tokens[0] == "cas") {
    request.cas = parse_lenient_unsigned(tokens[5]);
    if (!request.cas) return std::unexpected(kBadFormat);
  }
  request.flags = static_cast<uint32_t>(*flags);
  command.value_size = length;
  return {};
}

RequestOrLocalReply parse_delete(const TokenList& tokens, ParsedCommand& command) {
  bool& quiet = command.reply_context.quiet;
  quiet &= tokens.size() > 2;  // "noreply" is a valid key.
  const size_t expected_count = 2 + (tokens[2] == "0" ? 1 : 0) + (quiet ? 1 : 0);
  if (tokens.size() == expected_count) return {};
  return std::unexpected("CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]");
}

RequestOrLocalReply parse_exptime(std::string_view token, Request& request) {
  request.ttl = parse_lenient_signed(token);
  if (!request.ttl) return std::unexpected(kBadExptime);
  return {};
}

RequestOrLocalReply parse_touch(const TokenList& tokens, ParsedCommand& command) {
  return parse_exptime(tokens[2], command.request);
}

RequestOrLocalReply parse_arithmetic(const TokenList& tokens, ParsedCommand& command) {
  const auto delta = parse_lenient_unsigned(tokens[2]);
  if (!delta) return std::unexpected("CLIENT_ERROR invalid numeric delta argument");
  command.request.delta = *delta;
  command.request.requested_fields = kValue;
  return {};
}

RequestOrLocalReply parse_flush(const TokenList& tokens, ParsedCommand& command) {
  if (tokens.size() == (command.reply_context.quiet ? 2 : 1)) return {};
  return parse_exptime(tokens[1], command.request);
}

RequestOrLocalReply parse_verbosity(const TokenList& tokens, ParsedCommand&) {
  return std::unexpected(parse_lenient_unsigned(tokens[1]) ? "OK" : kBadFormat);
}

RequestOrLocalReply parse_version(const TokenList&, ParsedCommand& command) {
  static const std::string kLine = "VERSION " + std::string(kProtocolVersion);
  command.reply_context.quiet = false;
  return std::unexpected<std::string_view>(kLine);
}

RequestOrLocalReply parse_stats(const TokenList& tokens, ParsedCommand& command) {
  command.reply_context.quiet = false;
  for (size_t index = 1; index < tokens.size(); ++index) {
    if (command.key.size() + tokens[index].size() >= kMaxKeySize) {
      return std::unexpected(kUnknownCommandLine);
    }
    if (index > 1) command.key.push_back(' ');
    command.key.append(tokens[index]);
  }
  if (tokens[1] == "reset") command.reply_context.line = "RESET";
  if (tokens[1] == "detail" && tokens[2] != "dump") {
    const bool is_switch = tokens[2] == "on" || tokens[2] == "off";
    return std::unexpected(is_switch ? "OK" : "CLIENT_ERROR usage: stats detail on|off|dump");
  }
  return {};
}

constexpr size_t kUnlimited = SIZE_MAX;
constexpr std::array<ClassicCommand, 14> kClassicCommands{{
    {"set", 5, 6, parse_store, Op::Store, "STORED"},
    {"delete", 2, 4, parse_delete, Op::Delete, "DELETED"},
    {"add", 5, 6, parse_store, Op::Store, "STORED", StoreMode::Add},
    {"cas", 6, 7, parse_store, Op::Store, "STORED"},
    {"incr", 3, 4, parse_arithmetic, Op::Increment},
    {"decr", 3, 4, parse_arithmetic, Op::Decrement},
    {"touch", 3, 4, parse_touch, Op::Touch, "TOUCHED"},
    {"replace", 5, 6, parse_store, Op::Store, "STORED", StoreMode::Replace},
    {"append", 5, 6, parse_store, Op::Store, "STORED", StoreMode::Append},
    {"prepend", 5, 6, parse_store, Op::Store, "STORED", StoreMode::Prepend},
    {"version", 1, kUnlimited, parse_version},
    {"stats", 1, kUnlimited, parse_stats, Op::Stats, "END"},
    {"flush_all", 1, 3, parse_flush, Op::Flush, "OK"},
    {"verbosity", 2, 3, parse_verbosity},
}};

}  // namespace

ParseResult parse_classic(const TokenList& tokens, ParsedCommand& command) {
  Request& request = command.request;
  ReplyContext& context = command.reply_context;
  const auto* syntax = std::ranges::find(kClassicCommands, tokens[0], &ClassicCommand::name);
  const bool is_known = syntax != kClassicCommands.end();
  if (!is_known && (tokens[0] == "quit" || tokens.back().starts_with("HTTP/"))) {
    context.quiet = true;
    return ParseResult::LastCommand;
  }
  if (!is_known || tokens.size() < syntax->min_tokens || tokens.size() > syntax->max_tokens) {
    set_local_reply(kUnknownCommandLine, command);
    return ParseResult::Command;
  }

  request.op = syntax->op;
  request.mode = syntax->mode;
  context.form = ReplyContext::Form::Classic;
  context.line = syntax->success_line;
  context.quiet = tokens.back() == "noreply";
  RequestOrLocalReply result = syntax->parse_arguments(tokens, command);
  if (request.has_key() && tokens[1].size() > kMaxKeySize) {
    // In memcached, only delete validates its other arguments before its key.
    if (result || request.op != Op::Delete) result = std::unexpected(kBadFormat);
    command.value_size.reset();
  }
  if (!result) {
    set_local_reply(result.error(), command);
  } else if (request.has_key()) {
    command.key = tokens[1];
  }
  return ParseResult::Command;
}

void write_classic(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out) {
  if (context.quiet) return;
  const Request& request = exchange.request();
  const Reply& reply = exchange.reply();
  switch (reply.status) {
    case Status::Ok:
      if (request.is_arithmetic() || request.op == Op::Stats) out.append(reply.value);
      return out.print(context.line, "\r\n");
    case Status::Miss:
      return out.print(request.has_key() ? "NOT_FOUND" : kUnknownCommandLine, "\r\n");
    case Status::NotStored: return out.print("NOT_STORED\r\n");
    case Status::Exists: return out.print("EXISTS\r\n");
    default: return out.print(get_error_line(request, reply), "\r\n");
  }
}

void reject_bad_chunk(Command& command) {
  command.reply_context.quiet &= command.reply_context.form != ReplyContext::Form::Meta;
  set_local_reply("CLIENT_ERROR bad data chunk", command);
}

}  // namespace mcsidecar
