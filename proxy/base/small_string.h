// A string of at most N bytes with inline storage. Exceeding N aborts the process.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "proxy/base/string_util.h"

namespace mcsidecar {

template <size_t N>
class SmallString {
  static_assert(N <= UINT8_MAX);

 public:
  // Not defaulted: that would zero the unused bytes of every value-initialised string.
  SmallString() {}
  explicit SmallString(std::string_view text) { append(text); }

  SmallString& operator=(std::string_view text) {
    size_ = 0;
    append(text);
    return *this;
  }

  void append(std::string_view text) {
    if (size_ + text.size() > N) std::abort();
    write_text(bytes_.data() + size_, text);
    size_ += static_cast<uint8_t>(text.size());
  }
  void push_back(char byte) { append({&byte, 1}); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {bytes_.data(), size_}; }
  operator std::string_view() const { return view(); }

 private:
  uint8_t size_ = 0;
  std::array<char, N> bytes_;
};

}  // namespace mcsidecar
