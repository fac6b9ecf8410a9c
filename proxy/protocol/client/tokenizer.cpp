#include "proxy/protocol/client/tokenizer.h"

#include <climits>

namespace mcsidecar {

namespace {

struct Magnitude {
  uint64_t value;
  bool is_negative;
};

bool is_space(char byte) {
  return byte >= '\t' && byte <= '\r';
}

std::optional<Magnitude> parse_magnitude(std::string_view token) {
  while (!token.empty() && is_space(token.front())) token.remove_prefix(1);
  const bool is_negative = token.starts_with('-');
  if (is_negative || token.starts_with('+')) token.remove_prefix(1);
  uint64_t value = 0;
  if (!take_digits(token, value) || (!token.empty() && !is_space(token.front())))
    return std::nullopt;
  return Magnitude{value, is_negative};
}

}  // namespace

std::optional<uint64_t> parse_lenient_unsigned(std::string_view token) {
  const auto number = parse_magnitude(token);
  if (!number) return std::nullopt;
  if (!number->is_negative) return number->value;
  const uint64_t wrapped = 0 - number->value;
  return wrapped <= INT64_MAX ? std::optional(wrapped) : std::nullopt;
}

std::optional<int32_t> parse_lenient_signed(std::string_view token) {
  const auto number = parse_magnitude(token);
  if (!number || number->value > uint64_t{INT64_MAX} + (number->is_negative ? 1 : 0)) {
    return std::nullopt;
  }
  return static_cast<int32_t>(number->is_negative ? 0 - number->value : number->value);
}

std::optional<uint32_t> parse_lenient_length(std::string_view token) {
  const auto length = parse_lenient_signed(token);
  if (!length || *length < 0 || *length > INT_MAX - 2) return std::nullopt;
  return static_cast<uint32_t>(*length);
}

}  // namespace mcsidecar
