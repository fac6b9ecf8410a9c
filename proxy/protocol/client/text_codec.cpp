#include "proxy/protocol/client/text_codec.h"

#include "proxy/protocol/client/classic_commands.h"
#include "proxy/protocol/client/meta_commands.h"
#include "proxy/protocol/client/tokenizer.h"

namespace mcsidecar {

namespace {

constexpr size_t kMaxGetLineSize = size_t{4} << 20;
constexpr size_t kMaxCommandLineSize = size_t{16} << 10;

bool is_get_command(std::string_view name) {
  return name == "get" || name == "gets" || name == "gat" || name == "gats" || name == "bget";
}

// `line` may be incomplete.
bool is_too_long(std::string_view line) {
  if (line.size() <= kMaxCommandLineSize) return false;
  std::string_view start = line.substr(0, 128);
  return !is_get_command(take_token(start)) || line.size() >= kMaxGetLineSize;
}

bool has_overlong_key(std::string_view keys) {
  // Such a key covers one of every 251 offsets, so only those offsets are examined.
  while (keys.size() > kMaxKeySize) {
    const auto* space = static_cast<const char*>(memrchr(&keys[0], ' ', kMaxKeySize + 1));
    if (space == nullptr) return true;
    keys.remove_prefix(space + 1 - &keys[0]);
  }
  return false;
}

// Fills `command`, and trims `arguments` to the keys.
RequestOrLocalReply parse_get_line(std::string_view name, std::string_view& arguments,
                                   Command& command) {
  Request& request = command.request;
  while (arguments.ends_with(' ')) arguments.remove_suffix(1);
  if (arguments.empty()) return std::unexpected(kUnknownCommandLine);
  if (name[1] == 'a') {
    request.ttl = parse_lenient_signed(take_token(arguments));
    if (!request.ttl) return std::unexpected(kBadExptime);
    if (arguments.empty()) return std::unexpected("END");
  }
  if (has_overlong_key(arguments)) return std::unexpected(kBadFormat);
  while (arguments.front() == ' ') arguments.remove_prefix(1);

  ReplyContext& context = command.reply_context;
  context.form = ReplyContext::Form::Values;
  context.shows_cas = name.ends_with('s');
  context.in_multiget = arguments.contains(' ');
  request.has_text_keys = !arguments.contains('\r');  // The parser excludes the other bytes.
  request.op = request.ttl ? Op::Touch : Op::Get;
  request.requested_fields = kValue | kFlags | (context.shows_cas ? kCas : 0);
  return {};
}

}  // namespace

ParseResult TextCodec::parse(std::string_view& input, ParsedCommand& command) {
  const size_t line_end = input.find('\n', scanned_size_);
  if (is_too_long(input.substr(0, line_end))) {
    set_local_reply("CLIENT_ERROR line too long", command);
    return ParseResult::LastCommand;
  }
  if (line_end == std::string_view::npos) {
    scanned_size_ = input.size();
    return ParseResult::NeedMore;
  }
  scanned_size_ = 0;

  std::string_view line = input.substr(0, line_end);
  if (line.ends_with('\r')) line.remove_suffix(1);
  line = line.substr(0, line.find('\0'));
  std::string_view arguments = line;
  const std::string_view name = take_token(arguments);
  if (!is_get_command(name)) {
    input.remove_prefix(line_end + 1);
    const TokenList tokens(line);
    if (name.size() != 2 || name[0] != 'm') return parse_classic(tokens, command);
    parse_meta(tokens, command);
  } else if (const auto result = parse_get_line(name, arguments, command)) {
    const auto keys_offset = static_cast<size_t>(arguments.data() - input.data());
    key_list_size_ = arguments.size();
    line_tail_size_ = line_end + 1 - keys_offset - arguments.size();
    input.remove_prefix(keys_offset);
  } else {
    input.remove_prefix(line_end + 1);
    set_local_reply(result.error(), command);
  }
  return ParseResult::Command;
}

void TextCodec::write(const ReplyContext& context, const Exchange& exchange, bool is_last_key,
                      WriteBuffer& out) {
  // Only a get line has a key that is not its last.
  if (is_last_key) return write_last_reply(context, exchange, out);
  write_list_entry(context, exchange, out);
}

[[gnu::noinline]] void TextCodec::write_last_reply(const ReplyContext& context,
                                                   const Exchange& exchange, WriteBuffer& out) {
  if (context.form == ReplyContext::Form::Meta) return write_meta(context, exchange, out);
  if (context.form != ReplyContext::Form::Values) return write_classic(context, exchange, out);
  write_list_entry(context, exchange, out);
  if (!list_error_) return out.print("END\r\n");
  out.print(get_error_line(exchange.request(), *list_error_), "\r\n");
  list_error_.reset();
}

inline void TextCodec::write_list_entry(const ReplyContext& context, const Exchange& exchange,
                                        WriteBuffer& out) {
  // A get that was merged with another client's gets has a CAS value that it must not show.
  const bool can_forward = exchange.raw_header_size() > 0 &&
                           ((exchange.reply().present_fields & kCas) != 0) == context.shows_cas;
  can_forward ? out.append_copy(exchange.get_raw_reply())
              : encode_list_entry(context, exchange, out);
}

[[gnu::noinline]] void TextCodec::encode_list_entry(const ReplyContext& context,
                                                    const Exchange& exchange, WriteBuffer& out) {
  const Reply& reply = exchange.reply();
  if (reply.is_error()) list_error_ = reply;
  if (!reply.ok()) return;
  out.print("VALUE ", exchange.key().bytes, ' ', reply.flags, ' ', reply.value.size());
  context.shows_cas ? out.print(' ', reply.cas, "\r\n") : out.print("\r\n");
  out.append(reply.value);
  out.print("\r\n");
}

}  // namespace mcsidecar
