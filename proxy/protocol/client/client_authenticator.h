// Parses a client's commands in place of its codec until the client has authenticated, as memcached
// -Y and -S do: by a set whose value is "username password", or by SASL PLAIN. Every command that
// it parses is an Op::None, whose reply the codec encodes.
//
// It buffers at most 2 KiB of line and 2 KiB of credentials. It closes the connection past either
// limit, or after 16 rejected commands.
#pragma once

#include <span>

#include "proxy/base/security_options.h"
#include "proxy/protocol/client/client_codec.h"

namespace mcsidecar {

class ClientAuthenticator {
 public:
  enum class Attempt : uint8_t { None, Accepted, Rejected };
  struct Outcome {
    ParseResult parse_result = ParseResult::Command;
    Attempt attempt = Attempt::None;
  };

  // True for any command before authentication, and for SASL commands after it.
  bool should_parse(std::string_view input, bool is_binary) const;
  Outcome parse(std::string_view& input, bool is_binary, std::span<const Credentials> users,
                ReplyContext& context);

 private:
  bool is_authenticated_ = false;
  uint8_t rejection_count_ = 0;
};

// Its running time depends only on the number of users, not on `username` or `password`.
bool is_known_user(std::span<const Credentials> users, std::string_view username,
                   std::string_view password);

}  // namespace mcsidecar
