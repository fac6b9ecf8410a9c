#include "proxy/protocol/node/binary_node_codec.h"

#include "proxy/base/format.h"

namespace mcsidecar {

namespace {

using namespace binary;
using Result = NodeCodec::Result;

constexpr size_t kMaxNonValueBodySize = 1024;

bool is_compare_and_swap(const Request& request) {
  return request.cas && request.stores_whole_value();
}

uint8_t get_opcode(const Exchange& exchange) {
  constexpr std::array<uint8_t, 5> kStores{kSet, kAdd, kReplace, kAppend, kPrepend};
  const Request& request = exchange.request();
  switch (request.op) {
    case Op::Touch: return (exchange.wire.fields & (kValue | kSize)) != 0 ? kGat : kTouch;
    // With a CAS value, set and replace both mean "cas", but a set that the node cannot allocate
    // deletes the item.
    case Op::Store:
      return is_compare_and_swap(request) ? kReplace : kStores[std::to_underlying(request.mode)];
    case Op::Delete: return kDelete;
    case Op::Increment: return kIncrement;
    case Op::Decrement: return kDecrement;
    case Op::Flush: return kFlush;
    case Op::Stats: return kStats;
    case Op::Login: return kSaslAuth;
    default: return kGet;
  }
}

// In this protocol 0 disables the comparison, but in a text cas or delete it never matches.
uint64_t encode_cas(const Request& request) {
  const bool must_match = request.op == Op::Delete || is_compare_and_swap(request);
  return must_match && request.cas == 0U ? UINT64_MAX : request.cas.value_or(0);
}

// Binary expiry times are unsigned, so "already expired" is encoded as a date in 1970.
Big32 encode_ttl(int32_t ttl) {
  return Big32(ttl < 0 ? kMaxRelativeTtl + 1 : ttl);
}

SmallString<sizeof(ArithmeticExtras)> encode_extras(const Request& request) {
  const int32_t ttl = request.ttl.value_or(0);
  SmallString<sizeof(ArithmeticExtras)> extras;
  if (request.stores_whole_value()) {
    extras.append(view_bytes(StoreExtras{Big32(request.flags), encode_ttl(ttl)}));
  } else if (request.is_arithmetic()) {
    const Big32 create_ttl =
        request.create_ttl ? encode_ttl(*request.create_ttl) : Big32(kDoNotCreate);
    extras.append(
        view_bytes(ArithmeticExtras{Big64(request.delta), Big64(request.initial), create_ttl}));
  } else if (request.op == Op::Touch || request.op == Op::Flush) {
    extras.append(view_bytes(encode_ttl(request.op == Op::Flush ? std::max(ttl, 0) : ttl)));
  }
  return extras;
}

}  // namespace

Request BinaryNodeCodec::make_login_request(const Credentials& credentials) {
  return {.op = Op::Login,
          .value = {memory_, '\0' + credentials.username + '\0' + credentials.password.reveal()}};
}

void BinaryNodeCodec::write(Exchange& exchange, WriteBuffer& out) {
  const Request& request = exchange.request();
  const auto extras = encode_extras(request);
  const std::string_view key = request.op == Op::Login ? kSaslPlain : exchange.key().bytes;
  const bool has_value = request.op == Op::Store || request.op == Op::Login;
  const size_t body_size = extras.size() + key.size() + (has_value ? request.value.size() : 0);
  const Header header{kRequestMagic,
                      get_opcode(exchange),
                      Big16(static_cast<uint16_t>(key.size())),
                      static_cast<uint8_t>(extras.size()),
                      0,
                      Big16(0),
                      Big32(static_cast<uint32_t>(body_size)),
                      Big32(request_count_++),
                      Big64(encode_cas(request))};
  out.print(view_bytes(header), extras.view(), key);
  if (has_value) out.append(request.value);
}

Result BinaryNodeCodec::parse(ReplyRun& run, Exchange& exchange) {
  Result result = Result::NeedMore;
  // A stats reply has many packets.
  for (size_t previous_size = 0;
       !is_in_value_ && result == Result::NeedMore && run.input.size() != previous_size;) {
    previous_size = run.input.size();
    result = parse_packet(run.input, exchange);
  }
  if (is_in_value_ && value_reader_.read(run.input)) {
    is_in_value_ = false;
    result = Result::Done;
  }
  if (result == Result::Done) ++reply_count_;
  return result;
}

Result BinaryNodeCodec::parse_packet(std::string_view& input, Exchange& exchange) {
  if (static_cast<uint8_t>(input.empty() ? kResponseMagic : input[0]) != kResponseMagic) {
    return Result::ProtocolError;
  }
  if (input.size() < sizeof(Header)) return Result::NeedMore;
  const auto header = load_bytes<Header>(input);
  const size_t body_size = header.body_size.value();
  const size_t key_size = header.key_size.value();
  if (header.opcode != get_opcode(exchange) || header.opaque.value() != reply_count_ ||
      header.extras_size + key_size > body_size) {
    return Result::ProtocolError;
  }
  const Request& request = exchange.request();
  const FieldMask fields = exchange.wire.fields;
  Reply& reply = exchange.mutable_reply();
  const uint16_t status = header.status.value();
  reply.cas = header.cas.value();
  if (status == kSuccess && request.is_fetch()) return start_value(header, input, exchange);

  if (body_size > kMaxNonValueBodySize) return Result::ProtocolError;
  if (input.size() < sizeof(Header) + body_size) return Result::NeedMore;
  const std::string_view body = input.substr(sizeof(Header), body_size).substr(header.extras_size);
  input.remove_prefix(sizeof(Header) + body_size);
  if (status != kSuccess) {
    reply = make_failure_reply(status, request);
  } else if (request.op == Op::Stats) {
    return append_stat(body.substr(0, key_size), body.substr(key_size), reply);
  } else if (request.is_arithmetic()) {
    if (body.size() != sizeof(Big64)) return Result::ProtocolError;
    std::array<char, 20> digits;
    const std::string_view number(digits.data(),
                                  write_text(digits.data(), load_bytes<Big64>(body).value()));
    reply.present_fields = fields & (kValue | kCas);
    if ((fields & kValue) != 0) reply.value = SharedBuffer(memory_, number);
  }
  if (request.op == Op::Store) reply.present_fields = fields & kCas;
  return Result::Done;
}

Result BinaryNodeCodec::start_value(const Header& header, std::string_view& input,
                                    Exchange& exchange) {
  const uint32_t size = header.body_size.value() - header.extras_size;
  if (header.extras_size != sizeof(Big32) || header.key_size.value() != 0 ||
      size > kMaxNodeValueSize) {
    return Result::ProtocolError;
  }
  if (input.size() < sizeof(Header) + sizeof(Big32)) return Result::NeedMore;
  Reply& reply = exchange.mutable_reply();
  reply.flags = load_bytes<Big32>(input.substr(sizeof(Header))).value();
  input.remove_prefix(sizeof(Header) + sizeof(Big32));
  reply.size = size;
  reply.present_fields = kFlags | kCas | (header.opcode == kTouch ? 0 : kSize);
  // A binary get always returns the value. It is skipped unless it was requested.
  if ((exchange.wire.fields & kValue) != 0 && reply.allocate_value(memory_, size)) {
    reply.present_fields |= kValue;
  }
  value_reader_.start(size, false, reply.value.data());
  is_in_value_ = true;
  return Result::NeedMore;
}

// Accumulates the lines that the text protocol would send. An empty `name` ends the reply.
Result BinaryNodeCodec::append_stat(std::string_view name, std::string_view value, Reply& reply) {
  if (!name.empty()) {
    stats_ += format_string("STAT {} {}\r\n", escape_bytes(name), escape_bytes(value));
    return stats_.size() > kMaxNodeStatsSize ? Result::ProtocolError : Result::NeedMore;
  }
  const std::string lines = std::exchange(stats_, {});
  if (reply.allocate_value(memory_, lines.size())) write_text(reply.value.data(), lines);
  return Result::Done;
}

Reply BinaryNodeCodec::make_failure_reply(uint16_t status, const Request& request) {
  // For a failed add or replace, the binary status is the state of the key.
  const bool is_store_without_cas = request.op == Op::Store && !request.cas;
  switch (status) {
    case kNotFound: return {.status = is_store_without_cas ? Status::NotStored : Status::Miss};
    case kExists: return {.status = is_store_without_cas ? Status::NotStored : Status::Exists};
    case kNotStored: return {.status = Status::NotStored};
    case kTooLarge: return {.status = Status::TooLarge};
    case kNonNumeric: return {.status = Status::NonNumeric};
    case kOutOfMemory:
      return Reply::make_error(memory_, "SERVER_ERROR out of memory storing object",
                               ErrorKind::OutOfMemory);
    case kUnknownCommand:
      return Reply::make_error(memory_, kUnknownCommandLine, ErrorKind::UnknownCommand);
    case kAuthError:
      return request.op == Op::Flush
                 ? Reply::make_error(memory_, kFlushDeniedLine, ErrorKind::FlushDenied)
                 : Reply::make_error(memory_, kUnauthenticatedLine, ErrorKind::Unauthenticated);
    default:
      return Reply::make_error(
          memory_, format_string("SERVER_ERROR node answered with status {:#x}", status));
  }
}

}  // namespace mcsidecar
