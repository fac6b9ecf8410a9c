// The text protocol towards a node. Requests are encoded from the model; no client bytes are passed
// through.
//
// Classic commands are preferred where they are equivalent, because they are safer: a classic get
// does not take a stale item's recache token, and a classic add that the node cannot allocate keeps
// the existing item. Classic gets are merged into one line, which is cheapest for the node.
#pragma once

#include "proxy/protocol/derived_keys.h"
#include "proxy/protocol/node/node_codec.h"
#include "proxy/protocol/value_reader.h"

namespace mcsidecar {

inline constexpr size_t kMaxReplyLineSize = 768;

class TextNodeCodec final : public NodeCodec {
 public:
  explicit TextNodeCodec(MemoryPool& memory) : memory_(memory) {}

  Request make_login_request(const Credentials& credentials) override;
  void write(Exchange& exchange, WriteBuffer& out) override;

  // The parsing of a hit is inline, so that a caller's loop over a run of replies makes no calls.
  [[gnu::always_inline]] Result parse(ReplyRun& run, Exchange& exchange) override {
    const ReplyFormat format = exchange.wire.reply_format;
    const bool is_list = format == ReplyFormat::ListEntry || format == ReplyFormat::ListEnd;
    if (is_in_value_ || !is_list) return parse_other_reply(run, exchange);
    const size_t header_size = parse_value_line(run.input, exchange);
    if (header_size == 0) return parse_list_miss(run.input, exchange);
    return start_value(run, header_size, exchange);
  }

 private:
  static size_t parse_value_line(std::string_view input, Exchange& exchange);
  Result parse_list_miss(std::string_view& input, Exchange& exchange);
  Result parse_other_reply(ReplyRun& run, Exchange& exchange);
  Result parse_reply_line(ReplyRun& run, Exchange& exchange);
  Result parse_stats(std::string_view& input, Reply& reply);
  Result parse_error(std::string_view line, Reply& reply);
  Result start_value(ReplyRun& run, size_t header_size, Exchange& exchange);
  Result start_unsliced_value(std::string_view& input, size_t header_size, Exchange& exchange);
  Result finish_value(std::string_view& input, ReplyFormat format);

  MemoryPool& memory_;
  ValueReader value_reader_;
  bool is_in_value_ = false;
  size_t scanned_stats_size_ = 0;
};

// Parses "VALUE key flags size [cas]" for the exchange's key in one pass. Returns the size of the
// line with its CR LF, or 0 if the input does not start with such a line.
[[gnu::always_inline]] inline size_t TextNodeCodec::parse_value_line(std::string_view input,
                                                                     Exchange& exchange) {
  constexpr std::string_view kPrefix = "VALUE ";
  const std::string_view key = exchange.key().bytes;
  const char* const end = input.data() + std::min(input.size(), kMaxReplyLineSize);
  if (input.size() <= kPrefix.size() + key.size() || !input.starts_with(kPrefix) ||
      !starts_with(&input[kPrefix.size()], ShortString{key})) {
    return 0;
  }
  const char* position = &input[kPrefix.size() + key.size()];
  Reply& reply = exchange.mutable_reply();
  if (*position++ != ' ') return 0;
  if (!parse_digits(position, end, reply.flags) || position == end) return 0;
  if (*position++ != ' ') return 0;
  if (!parse_digits(position, end, reply.size)) return 0;
  reply.present_fields = kFlags | kSize;
  if (position != end && *position == ' ') {
    if (!parse_digits(++position, end, reply.cas)) return 0;
    reply.present_fields |= kCas;
  } else if ((exchange.wire.fields & kCas) != 0) {
    return 0;
  }
  if (!std::string_view(position, end).starts_with(kCrLf)) return 0;
  return static_cast<size_t>(position - input.data()) + kCrLf.size();
}

// The input starts with a parsed line of `header_size` bytes, followed by reply.size value bytes.
[[gnu::always_inline]] inline auto TextNodeCodec::start_value(ReplyRun& run, size_t header_size,
                                                              Exchange& exchange) -> Result {
  const ReplyFormat format = exchange.wire.reply_format;
  Reply& reply = exchange.mutable_reply();
  const size_t value_end = header_size + reply.size;
  if (!run.can_slice(value_end + kCrLf.size()))
    return start_unsliced_value(run.input, header_size, exchange);
  if (std::memcmp(&run.input[value_end], kCrLf.data(), kCrLf.size()) != 0)
    return Result::ProtocolError;
  reply.value = run.take_slice(value_end + kCrLf.size(), header_size, reply.size);
  reply.present_fields |= kValue;
  if (format != ReplyFormat::Line) exchange.set_raw_header_size(header_size);
  if (format != ReplyFormat::ListEnd) return Result::Done;
  value_reader_.start(0, false, nullptr);
  return finish_value(run.input, format);
}

// Whether a classic command can express the exchange's fields and key.
inline bool has_classic_form(const Exchange& exchange) {
  constexpr FieldMask kClassicFields = kValue | kFlags | kCas | kSize;
  return !exchange.request().is_meta && !exchange.wire.no_bump &&
         (exchange.wire.fields & ~kClassicFields) == 0 &&
         (exchange.request().has_text_keys || is_text_key(exchange.key().bytes));
}

// Whether a store would be a classic command if it asked for no reply field.
inline bool has_classic_store_form(const Exchange& exchange) {
  const Request& request = exchange.request();
  return has_classic_form(exchange) && (!request.cas || request.stores_whole_value());
}

// Whether an Op::Get can be one key of a get line.
inline bool is_mergeable_get(const Exchange& exchange) {
  return (exchange.wire.fields & kValue) != 0 && has_classic_form(exchange);
}

// Writes one get line for a non-empty range of mergeable exchanges.
void write_get_line(auto& exchanges, bool with_cas, WriteBuffer& out) {
  with_cas ? out.print("gets") : out.print("get");
  for (Exchange& exchange : exchanges) {
    out.print(' ', ShortString{exchange.key().bytes});
    exchange.wire.reply_format = ReplyFormat::ListEntry;
  }
  exchanges.back().wire.reply_format = ReplyFormat::ListEnd;
  out.print("\r\n");
}

// The size of the item that a store creates, as a node's item size limit counts it.
size_t compute_item_size(const Exchange& store, bool node_has_cas);

}  // namespace mcsidecar
