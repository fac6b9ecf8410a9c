// Small helpers for reading and writing text. Only those that return a std::string allocate.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace mcsidecar {

// Each overload writes at `out`, which must have enough space, and returns the end of the output.
inline char* write_text(char* out, std::string_view text) {
  if (!text.empty()) std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

inline char* write_text(char* out, char byte) {
  *out = byte;
  return out + 1;
}

template <size_t N>
char* write_text(char* out, const char (&literal)[N]) {
  std::memcpy(out, literal, N - 1);
  return out + N - 1;
}

template <std::integral T>
char* write_text(char* out, T number) {
  constexpr size_t kMaxDigits = 20;
  // Most flags are one digit.
  if (static_cast<uint64_t>(number) < 10) return write_text(out, static_cast<char>('0' + number));
  return std::to_chars(out, out + kMaxDigits, number).ptr;
}

// Most keys have 16 to 32 bytes. For those, two overlapping 16-byte operations replace a call to
// memcpy or memcmp.
struct ShortString {
  static constexpr size_t kBlockSize = 16;
  bool has_two_blocks() const { return text.size() - kBlockSize <= kBlockSize; }

  std::string_view text;
};

inline char* write_text(char* out, ShortString string) {
  if (!string.has_two_blocks()) return write_text(out, string.text);
  const size_t last = string.text.size() - ShortString::kBlockSize;
  std::memcpy(out, &string.text[0], ShortString::kBlockSize);
  std::memcpy(out + last, &string.text[last], ShortString::kBlockSize);
  return out + string.text.size();
}

// `bytes` must have at least as many bytes as `prefix`.
inline bool starts_with(const char* bytes, ShortString prefix) {
  const std::string_view text = prefix.text;
  if (!prefix.has_two_blocks()) return std::string_view(bytes, text.size()) == text;
  const size_t last = text.size() - ShortString::kBlockSize;
  return std::memcmp(bytes, &text[0], ShortString::kBlockSize) == 0 &&
         std::memcmp(bytes + last, &text[last], ShortString::kBlockSize) == 0;
}

// All 16 digits, in lower case.
struct Hex {
  uint64_t number;
};

inline char* write_text(char* out, Hex hex) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (int shift = 60; shift >= 0; shift -= 4)
    out = write_text(out, kDigits[(hex.number >> shift) % 16]);
  return out;
}

template <typename First, typename Second, typename... Rest>
char* write_text(char* out, const First& first, const Second& second, const Rest&... rest) {
  return write_text(write_text(out, first), second, rest...);
}

// Removes and returns the first space-separated token of `text`, or an empty view.
inline std::string_view take_token(std::string_view& text) {
  while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(word.size());
  return word;
}

// Removes `text` up to and including the first separator, and returns the preceding field.
inline std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// Removes and returns the first line of `text`, without its line end.
inline std::string_view take_line(std::string_view& text) {
  std::string_view line = take_field(text, '\n');
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

// Parses the decimal digits at `position` and advances it. Returns false if there are none, or if
// they overflow a T.
template <std::unsigned_integral T>
[[gnu::always_inline]] inline bool parse_digits(const char*& position, const char* end, T& number) {
  const auto is_digit = [&] {
    return position != end && static_cast<uint8_t>(*position - '0') < 10;
  };
  if (!is_digit()) return false;
  T value = *position++ - '0';
  for (; is_digit(); ++position) {
    if (__builtin_mul_overflow(value, 10U, &value) ||
        __builtin_add_overflow(value, static_cast<uint8_t>(*position - '0'), &value)) {
      return false;
    }
  }
  number = value;
  return true;
}

// Removes a number from the front of `text`. Returns false if there is none, or it overflows a T.
template <std::integral T>
bool take_digits(std::string_view& text, T& number) {
  const char* position = text.data();
  const char* end = position + text.size();
  if constexpr (std::unsigned_integral<T>) {
    if (!parse_digits(position, end, number)) return false;
  } else {
    const std::from_chars_result result = std::from_chars(position, end, number);
    if (result.ec != std::errc{}) return false;
    position = result.ptr;
  }
  text = {position, end};
  return true;
}

// Parses all of `text` as a decimal number.
template <std::integral T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  if (!take_digits(text, number) || !text.empty()) return std::nullopt;
  return number;
}

// For C libraries that take unsigned bytes.
inline const uint8_t* as_bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}
inline uint8_t* as_bytes(char* text) {
  return reinterpret_cast<uint8_t*>(text);
}

std::string to_lower_case(std::string_view text);

// Escapes backslashes and bytes that are not printable ASCII as \xNN, for logs and reports.
std::string escape_bytes(std::string_view bytes);

}  // namespace mcsidecar
