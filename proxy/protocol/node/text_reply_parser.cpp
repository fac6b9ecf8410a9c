#include "proxy/protocol/meta_fields.h"
#include "proxy/protocol/node/text_node_codec.h"

namespace mcsidecar {

namespace {

using Result = NodeCodec::Result;

constexpr std::string_view kEndLine = "END\r\n";

// Sets `line` to the first line of `input`, without its CR LF.
[[gnu::always_inline]] inline Result peek_line(std::string_view input, std::string_view& line) {
  const size_t end = input.substr(0, kMaxReplyLineSize).find('\n');
  if (end == std::string_view::npos) {
    return input.size() < kMaxReplyLineSize ? Result::NeedMore : Result::ProtocolError;
  }
  if (end == 0 || input[end - 1] != '\r') return Result::ProtocolError;
  line = {input.begin(), input.begin() + end - 1};
  return Result::Done;
}

// Returns nothing if a reply that starts with `code` is not valid for `request`.
std::optional<Status> parse_status(std::string_view code, const Request& request) {
  const auto accept_if = [](bool is_valid, Status status) {
    return is_valid ? std::optional(status) : std::nullopt;
  };
  const Op op = request.op;
  const bool is_get = request.is_fetch();
  const bool is_arithmetic = request.is_arithmetic();
  const bool is_write = op == Op::Store || op == Op::Delete || is_arithmetic;
  if (code == "VA") return accept_if(is_get || is_arithmetic, Status::Ok);
  if (code == "HD") return accept_if(is_get || is_write, Status::Ok);
  if (code == "EN") return accept_if(is_get || op == Op::Inspect, Status::Miss);
  if (code == "STORED") return accept_if(op == Op::Store || op == Op::Login, Status::Ok);
  if (code == "NF" || code == "NOT_FOUND") {
    return accept_if(is_write || op == Op::Touch, Status::Miss);
  }
  if (code == "NS" || code == "NOT_STORED") return accept_if(is_write, Status::NotStored);
  if (code == "EX" || code == "EXISTS") return accept_if(is_write, Status::Exists);
  if (code == "TOUCHED") return accept_if(op == Op::Touch, Status::Ok);
  if (code == "ME") return accept_if(op == Op::Inspect, Status::Ok);
  return accept_if(code == "OK" && op == Op::Flush, Status::Ok);
}

// Removes a space and a decimal number from the front of `text`. On failure `text` is unchanged.
template <typename T>
[[gnu::always_inline]] inline bool take_number(std::string_view& text, T& number) {
  if (!text.starts_with(' ')) return false;
  std::string_view rest = text;
  rest.remove_prefix(1);
  if (!take_digits(rest, number) || (!rest.empty() && rest.front() != ' ')) return false;
  text = rest;
  return true;
}

ErrorKind classify_error(std::string_view line) {
  if (line == kUnknownCommandLine) return ErrorKind::UnknownCommand;
  if (line == kUnauthenticatedLine) return ErrorKind::Unauthenticated;
  if (line == kFlushDeniedLine) return ErrorKind::FlushDenied;
  // memcached writes both "out of memory" and "Out of memory".
  return line.contains("ut of memory") ? ErrorKind::OutOfMemory : ErrorKind::Other;
}

}  // namespace

Result TextNodeCodec::parse_other_reply(ReplyRun& run, Exchange& exchange) {
  const ReplyFormat format = exchange.wire.reply_format;
  if (is_in_value_) return finish_value(run.input, format);
  if (format == ReplyFormat::Line) return parse_reply_line(run, exchange);
  return parse_stats(run.input, exchange.mutable_reply());
}

// The input does not start with a valid VALUE line for the exchange's key. END, or an error line,
// stays in the input until it has answered the get line's last key too.
Result TextNodeCodec::parse_list_miss(std::string_view& input, Exchange& exchange) {
  const bool is_last_key = exchange.wire.reply_format == ReplyFormat::ListEnd;
  Reply& reply = exchange.mutable_reply();
  std::string_view line;
  if (const Result result = peek_line(input, line); result != Result::Done) return result;
  reply = {.status = Status::Miss};
  if (line.starts_with("VALUE ")) {
    take_token(line);
    const bool is_for_later_key = !is_last_key && take_token(line) != exchange.key().bytes;
    return is_for_later_key ? Result::Done : Result::ProtocolError;
  }
  if (is_last_key) input.remove_prefix(line.size() + kCrLf.size());
  return line == "END" ? Result::Done : parse_error(line, reply);
}

Result TextNodeCodec::parse_reply_line(ReplyRun& run, Exchange& exchange) {
  const Request& request = exchange.request();
  Reply& reply = exchange.mutable_reply();
  std::string_view line;
  if (const Result result = peek_line(run.input, line); result != Result::Done) return result;
  std::string_view rest = line;
  const std::string_view code = take_token(rest);
  const auto status = parse_status(code, request);
  const bool has_value = status && code == "VA";
  if (!has_value) run.input.remove_prefix(line.size() + kCrLf.size());
  if (!status) return parse_error(line, reply);
  reply.status = *status;
  if (code == "ME") {
    take_token(rest);
    reply.value = SharedBuffer(memory_, rest);
    return Result::Done;
  }

  uint32_t value_size = 0;
  if (has_value && !take_number(rest, value_size)) return Result::ProtocolError;
  for (std::string_view flag = take_token(rest); !flag.empty(); flag = take_token(rest)) {
    if (!parse_field(flag, reply)) return Result::ProtocolError;
  }
  if (has_value) {
    reply.size = value_size;
    return start_value(run, line.size() + kCrLf.size(), exchange);
  }
  // Only a conditional fetch may succeed without the requested value.
  const bool lacks_value = reply.ok() && (exchange.wire.fields & kValue) != 0 && !request.cas;
  return lacks_value ? Result::ProtocolError : Result::Done;
}

Result TextNodeCodec::parse_stats(std::string_view& input, Reply& reply) {
  std::string_view line;
  for (;; scanned_stats_size_ += line.size() + kCrLf.size()) {
    if (scanned_stats_size_ > kMaxNodeStatsSize) return Result::ProtocolError;
    const Result result = peek_line(input.substr(scanned_stats_size_), line);
    if (result != Result::Done) return result;
    if (!line.starts_with("STAT ") && !line.starts_with("ITEM ")) break;
  }
  const std::string_view lines = input.substr(0, std::exchange(scanned_stats_size_, 0));
  input.remove_prefix(lines.size() + line.size() + kCrLf.size());
  if (line != "END") return parse_error(line, reply);
  if (reply.allocate_value(memory_, lines.size())) write_text(reply.value.data(), lines);
  return Result::Done;
}

// The only place where a node's error text is interpreted.
Result TextNodeCodec::parse_error(std::string_view line, Reply& reply) {
  if (line != kUnknownCommandLine && !line.starts_with("SERVER_ERROR ") &&
      !line.starts_with("CLIENT_ERROR ")) {
    return Result::ProtocolError;
  }
  if (line.ends_with("non-numeric value")) {
    reply.status = Status::NonNumeric;
  } else if (line.ends_with("object too large for cache")) {
    reply.status = Status::TooLarge;
  } else if (line.ends_with("refcount overflow during fetch")) {
    reply.status = Status::Miss;  // As a classic get reports it.
  } else {
    reply = Reply::make_error(memory_, line, classify_error(line));
  }
  return Result::Done;
}

Result TextNodeCodec::start_unsliced_value(std::string_view& input, size_t header_size,
                                           Exchange& exchange) {
  Reply& reply = exchange.mutable_reply();
  if (reply.size > kMaxNodeValueSize) return Result::ProtocolError;
  input.remove_prefix(header_size);
  if (reply.allocate_value(memory_, reply.size)) reply.present_fields |= kValue;
  value_reader_.start(reply.size, true, reply.value.data());
  return finish_value(input, exchange.wire.reply_format);
}

Result TextNodeCodec::finish_value(std::string_view& input, ReplyFormat format) {
  is_in_value_ = true;
  if (!value_reader_.read(input)) return Result::NeedMore;
  if (!value_reader_.has_valid_terminator()) return Result::ProtocolError;
  if (format == ReplyFormat::ListEnd) {
    if (!input.starts_with(kEndLine)) {
      return kEndLine.starts_with(input) ? Result::NeedMore : Result::ProtocolError;
    }
    input.remove_prefix(kEndLine.size());
  }
  is_in_value_ = false;
  return Result::Done;
}

}  // namespace mcsidecar
