// Splits a client's command line into tokens, and parses numbers as leniently as memcached does.
#pragma once

#include <array>
#include <cstdint>
#include <expected>
#include <optional>
#include <string_view>

#include "proxy/protocol/client/client_codec.h"

namespace mcsidecar {

inline constexpr std::string_view kBadFormat = "CLIENT_ERROR bad command line format";

class TokenList {
 public:
  // Tokens past the capacity are ignored: no command that uses this class accepts so many.
  explicit TokenList(std::string_view line) {
    while (size_ < tokens_.size()) {
      const std::string_view token = take_token(line);
      if (token.empty()) break;
      tokens_[size_++] = {token.data(), token.size()};
    }
  }

  size_t size() const { return size_; }
  // Empty if `index` is out of range.
  std::string_view operator[](size_t index) const {
    return index < size_ ? std::string_view(tokens_[index].data, tokens_[index].size)
                         : std::string_view();
  }
  std::string_view back() const { return (*this)[size_ - 1]; }

 private:
  // Unlike string_view, it has a trivial default constructor.
  struct Token {
    const char* data;
    size_t size;
  };

  size_t size_ = 0;
  std::array<Token, 23> tokens_;
};

// Both accept a sign and surrounding white space. A result that exceeds 32 bits wraps.
std::optional<uint64_t> parse_lenient_unsigned(std::string_view token);
std::optional<int32_t> parse_lenient_signed(std::string_view token);

// Parses the value size of a storage command.
std::optional<uint32_t> parse_lenient_length(std::string_view token);

// Success means that the command is a request for a node. Otherwise it holds the static line that
// answers the command, which is usually an error.
using RequestOrLocalReply = std::expected<void, std::string_view>;

// Turns `command` into one that is answered with `line`, without a node.
inline void set_local_reply(std::string_view line, Command& command) {
  command.request.op = Op::None;
  command.reply_context.form = ReplyContext::Form::Line;
  command.reply_context.line = line;
}

}  // namespace mcsidecar
