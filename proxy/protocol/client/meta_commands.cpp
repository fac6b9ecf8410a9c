#include "proxy/protocol/client/meta_commands.h"

#include <bitset>

#include "proxy/protocol/base64.h"
#include "proxy/protocol/meta_fields.h"

namespace mcsidecar {

namespace {

constexpr size_t kMaxMetaTokens = 19;
constexpr size_t kMaxOpaqueSize = 32;
constexpr std::string_view kBadToken = "CLIENT_ERROR bad token in command line format";

// Parses the flags of mg, ms, md and ma into a command.
class FlagParser {
 public:
  explicit FlagParser(ParsedCommand& command)
      : request_(command.request), context_(command.reply_context), key_(command.key) {}

  RequestOrLocalReply parse(const TokenList& tokens, size_t first_flag_index) {
    key_ = tokens[1];
    std::bitset<128> seen;
    for (size_t index = first_flag_index; index < tokens.size(); ++index) {
      const auto letter = static_cast<unsigned char>(tokens[index].front());
      if (letter >= 127 || seen[letter]) return std::unexpected("CLIENT_ERROR duplicate flag");
      seen[letter] = true;
      if (!parse_flag(tokens[index])) return std::unexpected("CLIENT_ERROR invalid flag");
    }
    return result_;
  }

  char mode() const { return mode_; }
  bool has_long_opaque() const { return has_long_opaque_; }

 private:
  // Returns false for an unknown flag. An invalid argument sets result_, and parsing continues.
  bool parse_flag(std::string_view token) {
    const char letter = token.front();
    const std::string_view argument = token.substr(1);
    const FieldMask field = get_field_for_flag(letter);
    request_.requested_fields |= field;
    if (field != 0 || letter == 'k' || letter == 'O') context_.meta_flags.push_back(letter);
    switch (letter) {
      case 't': request_.ttl_order.push_back(letter); break;
      case 'T': request_.ttl = parse_ttl(token); break;
      case 'N': request_.create_ttl = parse_ttl(token); break;
      case 'R': request_.recache_ttl = parse_ttl(token); break;
      case 'C': request_.cas = parse_argument(argument, kBadToken); break;
      case 'E': request_.new_cas = parse_argument(argument, kBadToken); break;
      case 'F':
        request_.flags =
            static_cast<uint32_t>(parse_argument(argument, result_.error_or(kBadFormat)));
        break;
      case 'J':
        request_.initial = parse_argument(argument, "CLIENT_ERROR invalid numeric initial value");
        break;
      case 'D':
        request_.delta = parse_argument(argument, "CLIENT_ERROR invalid numeric delta value");
        break;
      case 'M':
        if (argument.size() != 1) set_error("CLIENT_ERROR incorrect length for M token");
        mode_ = token.back();
        break;
      case 'O':
        has_long_opaque_ = token.size() > kMaxOpaqueSize;
        context_.meta_opaque = token.substr(0, kMaxOpaqueSize);
        break;
      case 'b': decode_key(); break;
      case 'q': context_.quiet = true; break;
      case 'I': request_.invalidate = true; break;
      case 'u': request_.no_bump = true; break;
      case 'x': request_.drop_value = true; break;
      default: return field != 0 || letter == 'k' || letter == 'P' || letter == 'L';
    }
    return true;
  }

  uint64_t parse_argument(std::string_view argument, std::string_view error_line) {
    const auto number = parse_lenient_unsigned(argument);
    if (!number) set_error(error_line);
    return number.value_or(0);
  }

  std::optional<int32_t> parse_ttl(std::string_view token) {
    request_.ttl_order.push_back(token.front());
    const auto ttl = parse_lenient_signed(token.substr(1));
    if (!ttl) set_error(kBadToken);
    return ttl;
  }

  void decode_key() {
    context_.is_base64 = true;
    const auto key = decode_base64_key(key_);
    if (!key) return set_error("CLIENT_ERROR error decoding key");
    key_ = *key;
  }

  void set_error(std::string_view line) { result_ = std::unexpected(line); }

  Request& request_;
  ReplyContext& context_;
  Key& key_;
  RequestOrLocalReply result_;
  char mode_ = 0;
  bool has_long_opaque_ = false;
};

// Each finish_* function completes a request whose flags are parsed.
RequestOrLocalReply finish_get(Request& request) {
  const bool has_effect = request.ttl || request.create_ttl || request.recache_ttl ||
                          request.no_bump || request.cas || request.new_cas || request.drop_value ||
                          request.requests(kIdleTime | kWasFetched);
  request.op = has_effect ? Op::Touch : Op::Get;
  request.requested_fields |= kRecacheState;
  return {};
}

RequestOrLocalReply finish_store(char mode, Request& request) {
  const size_t index = mode == 0 ? 0 : kStoreModeLetters.find(mode);
  if (index == std::string_view::npos) {
    return std::unexpected("CLIENT_ERROR invalid mode for ms M token");
  }
  request.op = Op::Store;
  request.mode = static_cast<StoreMode>(index);
  request.requested_fields &= kCas | kSize;
  if (request.mode == StoreMode::Add) request.cas.reset();
  request.invalidate &= request.cas.has_value();
  return {};
}

RequestOrLocalReply finish_delete(Request& request) {
  request.op = Op::Delete;
  request.requested_fields = 0;
  return {};
}

RequestOrLocalReply finish_arithmetic(char mode, Request& request) {
  const bool is_increment = mode == 0 || mode == 'I' || mode == '+';
  if (!is_increment && mode != 'D' && mode != '-') {
    return std::unexpected("CLIENT_ERROR invalid mode for ma M token");
  }
  request.op = is_increment ? Op::Increment : Op::Decrement;
  request.requested_fields &= kValue | kCas | kTtl;
  return {};
}

RequestOrLocalReply parse_inspect(const TokenList& tokens, ParsedCommand& command) {
  if (tokens.size() < 2 || tokens[1].size() > kMaxKeySize) return std::unexpected(kBadFormat);
  command.reply_context.is_base64 = tokens[2] == "b";
  const auto key = command.reply_context.is_base64 ? decode_base64_key(tokens[1]) : Key(tokens[1]);
  if (!key) return std::unexpected(kBadFormat);
  command.request.op = Op::Inspect;
  command.key = *key;
  return {};
}

RequestOrLocalReply parse_meta_request(const TokenList& tokens, ParsedCommand& command) {
  const char letter = tokens[0][1];
  if (letter == 'n') return std::unexpected("MN");
  if (letter == 'e') return parse_inspect(tokens, command);
  if (!std::string_view("gsda").contains(letter) || tokens.size() < 2) {
    return std::unexpected(kUnknownCommandLine);
  }
  if (tokens[1].size() > kMaxKeySize) return std::unexpected(kBadFormat);
  if (tokens.size() > kMaxMetaTokens) {
    return std::unexpected(letter == 'g' ? "CLIENT_ERROR options flags are too long"
                                         : "CLIENT_ERROR options flags too long");
  }
  if (letter == 's') {
    command.value_size = parse_lenient_length(tokens[2]);
    if (!command.value_size) return std::unexpected(kBadFormat);
  }

  FlagParser flags(command);
  RequestOrLocalReply result = flags.parse(tokens, letter == 's' ? 3 : 2);
  if (!result) {
    if (letter == 'g' || letter == 's') return result;
    return std::unexpected("CLIENT_ERROR invalid or duplicate flag");
  }
  switch (letter) {
    case 'g': result = finish_get(command.request); break;
    case 's': result = finish_store(flags.mode(), command.request); break;
    case 'd': result = finish_delete(command.request); break;
    default: result = finish_arithmetic(flags.mode(), command.request); break;
  }
  if (result && flags.has_long_opaque()) {
    return std::unexpected("CLIENT_ERROR opaque token too long");
  }
  return result;
}

void print_key(const ReplyContext& context, std::string_view key, WriteBuffer& out) {
  context.is_base64 ? print_base64(out, key) : out.print(key);
}

void print_flags(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out) {
  const Reply& reply = exchange.reply();
  const FieldMask shown_fields = reply.present_fields & exchange.request().requested_fields;
  for (const char letter : context.meta_flags.view()) {
    if (letter == 'O') {
      out.print(' ', context.meta_opaque.view());
    } else if (letter == 'k') {
      out.print(" k");
      print_key(context, exchange.key().bytes, out);
      if (context.is_base64) out.print(" b");
    } else if ((get_field_for_flag(letter) & shown_fields) != 0) {
      print_field(letter, reply, out);
    }
  }
  if (reply.claimed) out.print(" Z");
  if (reply.stale) out.print(" X");
  if (reply.won) out.print(" W");
}

}  // namespace

void parse_meta(const TokenList& tokens, ParsedCommand& command) {
  command.request.is_meta = true;
  command.reply_context.form = ReplyContext::Form::Meta;
  if (const auto result = parse_meta_request(tokens, command); !result) {
    command.reply_context.quiet = false;
    set_local_reply(result.error(), command);
  }
}

void write_meta(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out) {
  const Request& request = exchange.request();
  const Reply& reply = exchange.reply();
  const bool is_get = request.is_fetch();
  if (context.quiet && (is_get ? reply.is_miss() : reply.ok())) return;
  if (request.op == Op::Inspect && reply.ok()) {
    out.print("ME ");
    print_key(context, exchange.key().bytes, out);
    return out.print(reply.value.view(), "\r\n");
  }

  const bool has_value = reply.ok() && request.requests(reply.present_fields & kValue);
  switch (reply.status) {
    case Status::Ok: has_value ? out.print("VA ", reply.value.size()) : out.print("HD"); break;
    case Status::Miss: out.print(is_get || request.op == Op::Inspect ? "EN" : "NF"); break;
    case Status::NotStored: out.print("NS"); break;
    case Status::Exists: out.print("EX"); break;
    default: return out.print(get_error_line(request, reply), "\r\n");
  }
  print_flags(context, exchange, out);
  out.print("\r\n");
  if (!has_value) return;
  out.append(reply.value);
  out.print("\r\n");
}

}  // namespace mcsidecar
