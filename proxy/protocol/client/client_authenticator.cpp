#include "proxy/protocol/client/client_authenticator.h"

#include <openssl/crypto.h>

#include "proxy/protocol/binary_packet.h"
#include "proxy/protocol/client/tokenizer.h"

namespace mcsidecar {

namespace {

using namespace binary;
using Attempt = ClientAuthenticator::Attempt;
using Outcome = ClientAuthenticator::Outcome;

constexpr size_t kMaxLoginPartSize = 2048;
constexpr uint8_t kMaxRejections = 16;

// Credentials in a fixed size, so that comparing them does not reveal their lengths.
struct PaddedCredentials {
  PaddedCredentials(std::string_view name, std::string_view secret)
      : sizes{name.size(), secret.size()} {
    write_text(username.data(), name.substr(0, username.size()));
    write_text(password.data(), secret.substr(0, password.size()));
  }

  std::array<size_t, 2> sizes;
  std::array<char, kMaxUsernameSize + 1> username{};
  std::array<char, kMaxPasswordSize> password{};
};
static_assert(std::has_unique_object_representations_v<PaddedCredentials>);

bool is_sasl(uint8_t opcode) {
  return opcode == kSaslList || opcode == kSaslAuth || opcode == kSaslStep;
}

Outcome parse_text_login(std::string_view& input, std::span<const Credentials> users,
                         ReplyContext& context) {
  context.line = kUnauthenticatedLine;
  const size_t line_end = input.substr(0, kMaxLoginPartSize).find('\n');
  if (line_end == std::string_view::npos) {
    return {input.size() < kMaxLoginPartSize ? ParseResult::NeedMore : ParseResult::LastCommand};
  }
  std::string_view rest = input;
  const TokenList tokens(take_line(rest));
  const auto size = tokens[0] == "set" ? parse_lenient_length(tokens[4]) : std::nullopt;
  if (!size) {
    input = rest;
    return {};
  }
  if (*size > kMaxLoginPartSize) return {ParseResult::LastCommand};
  if (rest.size() < *size + 2) return {ParseResult::NeedMore};
  input = rest.substr(*size + 2);

  std::string_view password = rest.substr(0, *size);
  const std::string_view username = take_token(password);
  if (rest.substr(*size, 2) != "\r\n") {
    context.line = "CLIENT_ERROR bad command line termination";
    return {};
  }
  if (password.size() < 2) {
    context.line = "CLIENT_ERROR bad authentication token format";
    return {};
  }
  const bool is_known = is_known_user(users, username, password.substr(1));
  context.line = is_known ? "STORED" : "CLIENT_ERROR authentication failure";
  return {.attempt = is_known ? Attempt::Accepted : Attempt::Rejected};
}

// `message` is an authorization identity (ignored), a username and a password, separated by NULs.
bool is_valid_sasl_plain(std::span<const Credentials> users, std::string_view message) {
  const size_t first = message.find('\0');
  if (first == std::string_view::npos) return false;
  message.remove_prefix(first + 1);
  const size_t second = message.find('\0');
  return second != std::string_view::npos &&
         is_known_user(users, message.substr(0, second), message.substr(second + 1));
}

Outcome parse_binary_login(std::string_view& input, std::span<const Credentials> users,
                           ReplyContext& context) {
  if (input.size() < sizeof(Header)) return {ParseResult::NeedMore};
  const auto header = load_bytes<Header>(input);
  const size_t body_size = header.body_size.value();
  const size_t key_size = header.key_size.value();
  context.form = ReplyContext::Form::Binary;
  context.opcode = header.opcode;
  context.opaque = header.opaque.value();
  context.status = kAuthError;
  if (header.magic != kRequestMagic || !(is_sasl(header.opcode) || header.opcode == kVersion) ||
      header.extras_size != 0 || key_size > body_size || body_size > kMaxLoginPartSize) {
    return {ParseResult::LastCommand};
  }
  if (input.size() < sizeof(Header) + body_size) return {ParseResult::NeedMore};
  const std::string_view body = input.substr(sizeof(Header), body_size);
  input.remove_prefix(sizeof(Header) + body_size);

  if (header.opcode == kVersion || header.opcode == kSaslList) {
    context.status = kSuccess;
    context.line = header.opcode == kVersion ? kProtocolVersion : kSaslPlain;
    return {};
  }
  if (header.opcode != kSaslAuth || body.substr(0, key_size) != kSaslPlain ||
      !is_valid_sasl_plain(users, body.substr(key_size))) {
    return {.attempt = Attempt::Rejected};
  }
  context.status = kSuccess;
  context.line = "Authenticated";
  return {.attempt = Attempt::Accepted};
}

}  // namespace

bool ClientAuthenticator::should_parse(std::string_view input, bool is_binary) const {
  return !is_authenticated_ ||
         (is_binary && input.size() > 1 && is_sasl(static_cast<uint8_t>(input[1])));
}

Outcome ClientAuthenticator::parse(std::string_view& input, bool is_binary,
                                   std::span<const Credentials> users, ReplyContext& context) {
  Outcome outcome = (is_binary ? parse_binary_login : parse_text_login)(input, users, context);
  if (outcome.attempt == Attempt::Accepted) {
    is_authenticated_ = true;
  } else if (outcome.parse_result == ParseResult::Command &&
             (!is_binary || context.status != kSuccess) && ++rejection_count_ == kMaxRejections) {
    outcome.parse_result = ParseResult::LastCommand;
  }
  return outcome;
}

bool is_known_user(std::span<const Credentials> users, std::string_view username,
                   std::string_view password) {
  const PaddedCredentials actual(username, password);
  bool is_known = false;
  for (const Credentials& user : users) {
    const PaddedCredentials expected(user.username, user.password.reveal());
    is_known |= CRYPTO_memcmp(&actual, &expected, sizeof(PaddedCredentials)) == 0;
  }
  return is_known;
}

}  // namespace mcsidecar
