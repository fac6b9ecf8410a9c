#include "proxy/protocol/client/binary_codec.h"

#include "proxy/protocol/binary_packet.h"
#include "proxy/protocol/stats_lines.h"

namespace mcsidecar {

namespace {

using namespace binary;

enum class CommandType : uint8_t {
  Unknown,
  Get,
  GetWithKey,
  Gat,
  GatWithKey,
  Touch,
  Set,
  Add,
  Replace,
  Append,
  Prepend,
  Delete,
  Increment,
  Decrement,
  Flush,
  Stats,
  NoOp,
  Version,
  Quit,
};

struct OpcodeInfo {
  CommandType type = CommandType::Unknown;
  bool quiet = false;
};

constexpr auto kOpcodes = [] {
  std::array<OpcodeInfo, 256> table{};
  const auto add = [&](CommandType type, uint8_t opcode, uint8_t quiet = 0) {
    table[opcode] = {type, false};
    if (quiet != 0) table[quiet] = {type, true};
  };
  add(CommandType::Get, kGet, 0x09);
  add(CommandType::Set, kSet, 0x11);
  add(CommandType::Add, kAdd, 0x12);
  add(CommandType::Replace, kReplace, 0x13);
  add(CommandType::Delete, kDelete, 0x14);
  add(CommandType::Increment, kIncrement, 0x15);
  add(CommandType::Decrement, kDecrement, 0x16);
  add(CommandType::Quit, 0x07, 0x17);
  add(CommandType::Flush, kFlush, 0x18);
  add(CommandType::NoOp, 0x0a);
  add(CommandType::Version, kVersion);
  add(CommandType::GetWithKey, 0x0c, 0x0d);
  add(CommandType::Append, kAppend, 0x19);
  add(CommandType::Prepend, kPrepend, 0x1a);
  add(CommandType::Stats, kStats);
  add(CommandType::Touch, kTouch);
  add(CommandType::Gat, kGat, 0x1e);
  add(CommandType::GatWithKey, 0x23, 0x24);
  return table;
}();

// Binary times are unsigned, so the largest are far in the future; text ones would wrap.
int32_t clamp_ttl(Big32 ttl) {
  return static_cast<int32_t>(std::min<uint32_t>(ttl.value(), INT32_MAX));
}

bool parse_store_extras(CommandType type, std::string_view extras, Request& request) {
  request.op = Op::Store;
  request.requested_fields = kCas;
  if (type == CommandType::Append || type == CommandType::Prepend) {
    request.mode = type == CommandType::Append ? StoreMode::Append : StoreMode::Prepend;
    return extras.empty();
  }
  if (extras.size() != sizeof(StoreExtras)) return false;
  const auto fields = load_bytes<StoreExtras>(extras);
  request.flags = fields.flags.value();
  request.ttl = clamp_ttl(fields.ttl);
  // With a CAS value, set, add and replace all mean "cas".
  if (type != CommandType::Set) {
    request.mode = type == CommandType::Add && !request.cas ? StoreMode::Add : StoreMode::Replace;
  }
  return true;
}

bool parse_arithmetic_extras(CommandType type, std::string_view extras, Request& request) {
  if (extras.size() != sizeof(ArithmeticExtras)) return false;
  const auto fields = load_bytes<ArithmeticExtras>(extras);
  request.op = type == CommandType::Increment ? Op::Increment : Op::Decrement;
  request.requested_fields = kValue | kCas;
  request.delta = fields.delta.value();
  request.initial = fields.initial.value();
  if (fields.ttl.value() != kDoNotCreate) request.create_ttl = clamp_ttl(fields.ttl);
  return true;
}

// Fills `request`. Returns false if the packet's parts are not valid for `type`.
bool parse_request(CommandType type, std::string_view extras, bool has_key, bool has_value,
                   Request& request) {
  switch (type) {
    case CommandType::Get:
    case CommandType::GetWithKey:
      request.op = Op::Get;
      request.requested_fields = kValue | kFlags | kCas;
      request.cas.reset();
      return has_key && extras.empty() && !has_value;
    case CommandType::Gat:
    case CommandType::GatWithKey:
    case CommandType::Touch:
      if (!has_key || extras.size() != sizeof(Big32)) return false;
      request.op = Op::Touch;
      request.requested_fields = (type == CommandType::Touch ? 0 : kValue) | kFlags | kCas;
      request.ttl = clamp_ttl(load_bytes<Big32>(extras));
      request.cas.reset();
      return true;
    case CommandType::Delete:
      request.op = Op::Delete;
      return has_key && extras.empty() && !has_value;
    case CommandType::Increment:
    case CommandType::Decrement:
      return has_key && !has_value && parse_arithmetic_extras(type, extras, request);
    case CommandType::Flush:
      request.op = Op::Flush;
      if (extras.size() == sizeof(Big32)) request.ttl = clamp_ttl(load_bytes<Big32>(extras));
      return !has_key && !has_value && (extras.empty() || request.ttl);
    case CommandType::Stats: request.op = Op::Stats; return extras.empty();
    case CommandType::NoOp:
    case CommandType::Version:
    case CommandType::Quit: return !has_key && extras.empty() && !has_value;
    default: return has_key && parse_store_extras(type, extras, request);
  }
}

uint16_t get_binary_status(const Request& request, const Reply& reply) {
  switch (reply.status) {
    case Status::Ok: return kSuccess;
    case Status::Miss: return kNotFound;
    case Status::Exists: return kExists;
    case Status::NonNumeric: return kNonNumeric;
    case Status::TooLarge: return kTooLarge;
    case Status::NotStored:
      if (request.mode == StoreMode::Add) return kExists;
      return request.mode == StoreMode::Replace ? kNotFound : kNotStored;
    case Status::OutOfMemory: return kOutOfMemory;
    default:
      if (reply.error_kind == ErrorKind::FlushDenied) return kAuthError;
      return reply.error_kind == ErrorKind::OutOfMemory ? kOutOfMemory : kTemporaryFailure;
  }
}

std::string_view get_binary_message(uint16_t status, const Request& request, const Reply& reply) {
  switch (status) {
    case kNotFound: return "Not found";
    case kExists: return "Data exists for key.";
    case kTooLarge: return "Too large.";
    case kInvalidArguments: return "Invalid arguments";
    case kNotStored: return "Not stored.";
    case kNonNumeric: return "Non-numeric server-side value for incr or decr";
    case kAuthError: return "Auth failure.";
    case kUnknownCommand: return "Unknown command";
    default:
      const std::string_view line = get_error_line(request, reply);
      return line.substr(line.find(' ') + 1);
  }
}

struct Response {
  uint16_t status = kSuccess;
  uint64_t cas = 0;
  std::string_view extras = {};
  std::string_view key = {};
  std::string_view text = {};
  size_t value_size = 0;  // Of a value that the caller appends.
};

void print_response(const ReplyContext& context, const Response& response, WriteBuffer& out) {
  const size_t body_size =
      response.extras.size() + response.key.size() + response.text.size() + response.value_size;
  const Header header{kResponseMagic,
                      context.opcode,
                      Big16(static_cast<uint16_t>(response.key.size())),
                      static_cast<uint8_t>(response.extras.size()),
                      0,
                      Big16(response.status),
                      Big32(static_cast<uint32_t>(body_size)),
                      Big32(context.opaque),
                      Big64(response.cas)};
  out.print(view_bytes(header), response.extras, response.key, response.text);
}

void print_stats(const ReplyContext& context, std::string_view lines, WriteBuffer& out) {
  while (!lines.empty()) {
    constexpr size_t kMaxPartSize = WriteBuffer::kMaxPrintSize / 4;
    const auto [name, value] = take_stat_line(lines);
    print_response(context,
                   {.key = name.substr(0, kMaxPartSize), .text = value.substr(0, 2 * kMaxPartSize)},
                   out);
  }
  print_response(context, {}, out);
}

}  // namespace

ParseResult BinaryCodec::parse(std::string_view& input, ParsedCommand& command) {
  Request& request = command.request;
  ReplyContext& context = command.reply_context;
  if (input.size() < sizeof(Header)) return ParseResult::NeedMore;
  const auto header = load_bytes<Header>(input);
  context.form = ReplyContext::Form::Binary;
  if (header.magic != kRequestMagic) {
    context.quiet = true;
    return ParseResult::LastCommand;
  }
  const size_t key_size = header.key_size.value();
  const size_t fixed_size = header.extras_size + key_size;
  if (input.size() < sizeof(Header) + fixed_size) return ParseResult::NeedMore;
  const std::string_view extras = input.substr(sizeof(Header), header.extras_size);
  const std::string_view key = input.substr(sizeof(Header) + extras.size(), key_size);
  input.remove_prefix(sizeof(Header) + fixed_size);

  const auto [type, quiet] = kOpcodes[header.opcode];
  context.opcode = header.opcode;
  context.opaque = header.opaque.value();
  context.quiet = quiet;
  const auto reject = [&](uint16_t status) {
    request.op = Op::None;
    context.status = status;
    return ParseResult::LastCommand;
  };
  if (fixed_size > header.body_size.value()) return reject(kUnknownCommand);
  if (key_size > kMaxKeySize) return reject(kInvalidArguments);

  const auto value_size = static_cast<uint32_t>(header.body_size.value() - fixed_size);
  command.key = key;
  if (header.cas.value() != 0) request.cas = header.cas.value();
  if (type == CommandType::Unknown) {
    context.status = kUnknownCommand;
  } else if (!parse_request(type, extras, !key.empty(), value_size > 0, request)) {
    return reject(kInvalidArguments);
  }
  if (value_size > 0) command.value_size = value_size;
  if (type == CommandType::Version) context.line = kProtocolVersion;
  return type == CommandType::Quit ? ParseResult::LastCommand : ParseResult::Command;
}

void BinaryCodec::write(const ReplyContext& context, const Exchange& exchange, bool /*is_last_key*/,
                        WriteBuffer& out) {
  const Request& request = exchange.request();
  const Reply& reply = exchange.reply();
  const CommandType type = kOpcodes[context.opcode].type;
  const uint16_t status =
      request.op == Op::None ? context.status : get_binary_status(request, reply);
  const bool is_get = request.is_fetch();
  if (context.quiet && status == (is_get ? kNotFound : kSuccess)) return;

  const bool shows_key = type == CommandType::GetWithKey || type == CommandType::GatWithKey;
  const std::string_view key = shows_key ? exchange.key().bytes : std::string_view();
  if (status == kNotFound && shows_key)
    return print_response(context, {.status = status, .key = key}, out);
  if (status != kSuccess) {
    return print_response(
        context, {.status = status, .text = get_binary_message(status, request, reply)}, out);
  }

  if (is_get) {
    const Big32 flags(reply.flags);
    const size_t size = type == CommandType::Touch ? 0 : reply.value.size();
    print_response(context,
                   {.cas = reply.cas, .extras = view_bytes(flags), .key = key, .value_size = size},
                   out);
    if (size > 0) out.append(reply.value);
  } else if (request.is_arithmetic()) {
    const Big64 count(parse_number<uint64_t>(reply.value.view()).value_or(0));
    print_response(context, {.cas = reply.cas, .text = view_bytes(count)}, out);
  } else if (request.op == Op::Stats) {
    print_stats(context, reply.value.view(), out);
  } else {
    print_response(context, {.cas = request.op == Op::Store ? reply.cas : 0, .text = context.line},
                   out);
  }
}

}  // namespace mcsidecar
