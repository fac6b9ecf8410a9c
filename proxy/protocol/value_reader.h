// Copies a value of known size out of a byte stream, or skips it.
#pragma once

#include <string_view>
#include <utility>

#include "proxy/base/string_util.h"

namespace mcsidecar {

inline constexpr std::string_view kCrLf = "\r\n";

class ValueReader {
 public:
  // A null `destination` skips the value. Text and meta values have a CR LF terminator.
  void start(size_t size, bool has_terminator, char* destination) {
    remaining_value_ = size;
    remaining_terminator_ = has_terminator ? kCrLf.size() : 0;
    destination_ = destination;
    has_valid_terminator_ = true;
  }

  // Consumes bytes from `input`. Returns true when the value and its terminator are complete.
  bool read(std::string_view& input) {
    const std::string_view part = input.substr(0, remaining_value_);
    if (destination_ != nullptr) destination_ = write_text(destination_, part);
    remaining_value_ -= part.size();
    input.remove_prefix(part.size());
    for (; remaining_terminator_ > 0 && !input.empty(); --remaining_terminator_) {
      has_valid_terminator_ &= input.front() == kCrLf[kCrLf.size() - remaining_terminator_];
      input.remove_prefix(1);
    }
    return remaining_bytes() == 0;
  }

  size_t remaining_bytes() const { return remaining_value_ + remaining_terminator_; }
  bool has_valid_terminator() const { return has_valid_terminator_; }

 private:
  char* destination_ = nullptr;
  size_t remaining_value_ = 0;
  size_t remaining_terminator_ = 0;
  bool has_valid_terminator_ = true;
};

}  // namespace mcsidecar
