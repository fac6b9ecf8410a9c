#include "tests/sim/protocol_codecs.h"

#include <stdexcept>

#include "proxy/base/string_util.h"
#include "proxy/protocol/binary_packet.h"

namespace mcsidecar::sim {

namespace {

struct CommandEncoding {
  std::string_view text;
  std::string_view success_reply;
  char meta_mode;
  uint8_t opcode;
  uint8_t quiet_opcode;
};

// Indexed by CommandType.
constexpr auto kCommandEncodings = std::to_array<CommandEncoding>({
    {"get", "", 0, 0x0c, 0x0d},
    {"set", "STORED", 'S', 0x01, 0x11},
    {"add", "STORED", 'E', 0x02, 0x12},
    {"replace", "STORED", 'R', 0x03, 0x13},
    {"append", "STORED", 'A', 0x0e, 0x19},
    {"prepend", "STORED", 'P', 0x0f, 0x1a},
    {"cas", "STORED", 'S', 0x01, 0x11},
    {"delete", "DELETED", 0, 0x04, 0x14},
    {"incr", "", 0, 0x05, 0x15},
    {"touch", "TOUCHED", 0, 0x1c, 0x1c},
    {"mn", "MN", 0, 0x0a, 0x0a},
});

const CommandEncoding& get_encoding(const Operation& op) {
  return kCommandEncodings.at(static_cast<size_t>(op.type));
}

void require_valid_reply(bool is_valid, const Operation& op, std::string_view reply) {
  if (is_valid) return;
  throw std::runtime_error(op.describe() +
                           " received an invalid reply: " + escape_bytes(reply.substr(0, 80)));
}

bool has_line(std::string_view input) {
  return input.contains('\n');
}

uint64_t parse_reply_number(std::string_view token, const Operation& op) {
  const auto parsed = parse_number<uint64_t>(token);
  require_valid_reply(parsed.has_value(), op, token);
  return parsed.value_or(0);
}

bool take_value(std::string_view& input, size_t size, Operation& op) {
  if (input.size() < size + 2) return false;
  require_valid_reply(input.substr(size, 2) == "\r\n", op, input);
  op.reply_value = input.substr(0, size);
  input.remove_prefix(size + 2);
  return true;
}

void encode_text(const Operation& op, std::string& out) {
  if (!op.has_previous_key) out += get_encoding(op).text;
  if (!op.has_previous_key && op.requests_cas) out += 's';
  if (op.key != nullptr) out.append(" ").append(op.format_key());
  if (op.has_next_key) return;
  if (op.is_store()) out += format_string(" {} {} {}", op.id, op.ttl, op.value.size());
  if (op.type == CommandType::Cas) out += format_string(" {}", op.cas_source->reply_cas);
  if (op.type == CommandType::Incr) out += format_string(" {}", op.id);
  if (op.type == CommandType::Touch) out += format_string(" {}", op.ttl);
  out += op.is_quiet ? " noreply\r\n" : "\r\n";
  if (op.is_store()) out.append(op.value).append("\r\n");
}

bool parse_text_value(std::string_view& input, Operation& op) {
  std::string_view rest = input;
  std::string_view tokens = take_line(rest);
  const bool is_hit = take_token(tokens) == "VALUE" && take_token(tokens) == op.key->name;
  if (is_hit) {
    op.reply_flags = parse_reply_number(take_token(tokens), op);
    if (!take_value(rest, parse_reply_number(take_token(tokens), op), op)) return false;
    if (op.requests_cas) op.reply_cas = parse_reply_number(take_token(tokens), op);
  } else {
    rest = input;
  }
  const bool is_error = rest.starts_with("SERVER_ERROR ");
  if (!op.has_next_key) {
    if (!has_line(rest)) return false;
    const std::string_view end = take_line(rest);
    require_valid_reply(is_error || end == "END", op, end);
  }
  input = rest;
  op.outcome = is_hit ? Outcome::Ok : is_error ? Outcome::Failed : Outcome::PreconditionFailed;
  return true;
}

bool parse_text(std::string_view& input, Operation& op) {
  if (!has_line(input)) return false;
  if (op.is_quiet) return true;
  if (op.type == CommandType::Get) return parse_text_value(input, op);
  const std::string_view line = take_line(input);
  if (line.starts_with("SERVER_ERROR ") && op.type != CommandType::Noop) {
    op.outcome = Outcome::Failed;
  } else if (line == "NOT_FOUND" || line == "NOT_STORED" || line == "EXISTS") {
    require_valid_reply(op.type != CommandType::Noop && (op.is_store() || line == "NOT_FOUND"), op,
                        line);
    op.outcome = Outcome::PreconditionFailed;
  } else {
    if (op.type == CommandType::Incr) op.reply_value = std::to_string(parse_reply_number(line, op));
    require_valid_reply(op.type == CommandType::Incr || line == get_encoding(op).success_reply, op,
                        line);
    op.outcome = Outcome::Ok;
  }
  return true;
}

// A meta error reply has no opaque, so an mn follows each quiet write to identify the request that
// an error belongs to.
void encode_meta(const Operation& op, std::string& out) {
  if (op.type == CommandType::Noop) return encode_text(op, out);
  const std::string key = op.format_key();
  if (op.type == CommandType::Get) {
    out += format_string("mg {} v f{}", key, op.requests_cas ? " c" : "");
  }
  if (op.type == CommandType::Touch) out += format_string("mg {} T{}", key, op.ttl);
  if (op.type == CommandType::Delete) out += format_string("md {}", key);
  if (op.type == CommandType::Incr) out += format_string("ma {} v D{}", key, op.id);
  if (op.is_store()) {
    out += format_string("ms {} {} M{} F{} T{}", key, op.value.size(), get_encoding(op).meta_mode,
                         op.id, op.ttl);
  }
  if (op.type == CommandType::Cas) out += format_string(" C{}", op.cas_source->reply_cas);
  out += format_string(" O{}{}\r\n", op.id, op.is_quiet ? " q" : "");
  if (op.is_store()) out.append(op.value).append("\r\n");
  if (op.is_quiet) out += "mn\r\n";
}

bool parse_meta(std::string_view& input, Operation& op) {
  if (op.type == CommandType::Noop) return parse_text(input, op);
  if (!has_line(input)) return false;
  std::string_view rest = input;
  std::string_view tokens = take_line(rest);
  const std::string_view code = take_token(tokens);
  if (op.is_quiet && code == "MN") {
    input = rest;
    op.outcome = op.type == CommandType::Delete ? Outcome::Unknown : Outcome::Ok;
    return true;
  }
  if (code == "VA" && !take_value(rest, parse_reply_number(take_token(tokens), op), op)) {
    return false;
  }
  if (op.is_quiet && !has_line(rest)) return false;
  require_valid_reply(!op.is_quiet || take_line(rest) == "MN", op, input);
  const bool is_precondition_failure = code == "EN" || code == "NF" || code == "NS" || code == "EX";
  const bool expects_value = op.type == CommandType::Get || op.type == CommandType::Incr;
  op.outcome = code == "SERVER_ERROR"    ? Outcome::Failed
               : is_precondition_failure ? Outcome::PreconditionFailed
                                         : Outcome::Ok;
  require_valid_reply(op.outcome != Outcome::Ok || code == (expects_value ? "VA" : "HD"), op,
                      input);
  while (op.outcome != Outcome::Failed && !tokens.empty()) {
    const std::string_view flag = take_token(tokens);
    if (flag.starts_with('f')) op.reply_flags = parse_reply_number(flag.substr(1), op);
    if (flag.starts_with('c')) op.reply_cas = parse_reply_number(flag.substr(1), op);
    if (flag.starts_with('O')) {
      require_valid_reply(parse_reply_number(flag.substr(1), op) == op.id, op, input);
    }
  }
  input = rest;
  return true;
}

bool is_quiet_packet(const Operation& op) {
  return op.is_quiet || op.has_next_key;
}

void encode_binary(const Operation& op, std::string& out) {
  using namespace binary;
  const auto id = static_cast<uint32_t>(op.id);
  const Big32 ttl(static_cast<uint32_t>(op.ttl));
  std::string extras;
  if (op.is_store() && !op.is_concatenation()) extras = view_bytes(StoreExtras{Big32(id), ttl});
  if (op.type == CommandType::Touch) extras = view_bytes(ttl);
  if (op.type == CommandType::Incr) {
    extras = view_bytes(ArithmeticExtras{Big64(id), Big64(0), Big32(kDoNotCreate)});
  }
  const std::string key = op.format_key();
  const Header header{kRequestMagic,
                      is_quiet_packet(op) ? get_encoding(op).quiet_opcode : get_encoding(op).opcode,
                      Big16(static_cast<uint16_t>(key.size())),
                      static_cast<uint8_t>(extras.size()),
                      0,
                      Big16(0),
                      Big32(static_cast<uint32_t>(extras.size() + key.size() + op.value.size())),
                      Big32(id),
                      Big64(op.type == CommandType::Cas ? op.cas_source->reply_cas : 0)};
  out.append(view_bytes(header)).append(extras).append(key).append(op.value);
}

bool parse_binary(std::string_view& input, Operation& op) {
  using namespace binary;
  if (input.size() < sizeof(Header)) return false;
  const auto header = load_bytes<Header>(input);
  require_valid_reply(header.magic == kResponseMagic, op, input);
  if (header.opaque.value() != op.id) {
    require_valid_reply(is_quiet_packet(op) && header.opaque.value() > op.id, op, input);
    op.outcome = op.type == CommandType::Get ? Outcome::PreconditionFailed : Outcome::Ok;
    return true;
  }
  if (input.size() < sizeof(Header) + header.body_size.value()) return false;
  const std::string_view body = input.substr(sizeof(Header), header.body_size.value());
  const uint16_t status = header.status.value();
  const bool is_precondition_failure =
      status == kNotFound || status == kExists || status == kNotStored;
  const bool is_failure = status == kTemporaryFailure || status == kOutOfMemory;
  require_valid_reply(status == kSuccess || is_precondition_failure || is_failure, op, input);
  op.outcome = is_failure                ? Outcome::Failed
               : is_precondition_failure ? Outcome::PreconditionFailed
                                         : Outcome::Ok;
  if (op.is_hit()) {
    require_valid_reply(body.substr(sizeof(Big32), header.key_size.value()) == op.key->name, op,
                        body);
    op.reply_flags = load_bytes<Big32>(body).value();
    op.reply_cas = header.cas.value();
    op.reply_value = body.substr(sizeof(Big32) + op.key->name.size());
  } else if (op.type == CommandType::Incr && status == kSuccess) {
    op.reply_value = std::to_string(load_bytes<Big64>(body).value());
  }
  input.remove_prefix(sizeof(Header) + body.size());
  return true;
}

}  // namespace

const std::array<ProtocolCodec, 3> kProtocolCodecs{{{"text", encode_text, parse_text},
                                                    {"meta", encode_meta, parse_meta},
                                                    {"binary", encode_binary, parse_binary}}};

std::string Operation::describe() const {
  constexpr std::array kOutcomes{"unknown", "ok", "precondition failed", "failed"};
  std::string text = format_string("#{} (c{} s{} w{}) {} {}{}, sent {:.3f}", id, connection,
                                   sidecar, worker, get_encoding(*this).text, format_key(),
                                   is_quiet ? " (quiet)" : "", to_milliseconds(send_time));
  if (reply_time == kForever) return text;
  return text + format_string(", {} at {:.3f} {}", kOutcomes.at(static_cast<size_t>(outcome)),
                              to_milliseconds(reply_time), reply_value.substr(0, 40));
}

}  // namespace mcsidecar::sim
