// TLS and authentication settings, with the contents of the files that they name.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace mcsidecar {

inline constexpr size_t kMaxUsernameSize = 255;
inline constexpr size_t kMaxPasswordSize = 1024;

// A string that cannot be formatted or streamed, which prevents accidental logging.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string text) : text_(std::move(text)) {}

  const std::string& reveal() const { return text_; }
  bool operator==(const Secret&) const = default;

 private:
  std::string text_;
};

struct Credentials {
  std::string username;
  Secret password;

  bool operator==(const Credentials&) const = default;
};

// Certificates and the key are PEM text, or empty if they are not configured.
struct TlsSettings {
  std::string authorities;
  std::string certificate;
  Secret key;
  std::string server_name;
  bool verify = true;

  bool operator==(const TlsSettings&) const = default;
};

class TlsContext;

struct TlsConfig {
  TlsSettings settings;
  std::shared_ptr<const TlsContext> context;  // Built from `settings`; opaque below proxy/tls.

  // The name that the certificate of the node at `host` must contain.
  std::string get_server_name(const std::string& host) const {
    return settings.server_name.empty() ? host : settings.server_name;
  }
  bool operator==(const TlsConfig& other) const { return settings == other.settings; }
};

enum class AuthMethod : uint8_t { Ascii, Sasl };

// The TLS and authentication settings for connections to a pool's nodes.
struct NodeSecurityOptions {
  std::optional<TlsConfig> tls;
  std::optional<Credentials> login;
  AuthMethod method = AuthMethod::Ascii;

  // A node with SASL enabled accepts only the binary protocol.
  bool is_binary() const { return method == AuthMethod::Sasl; }
  bool operator==(const NodeSecurityOptions&) const = default;
};

}  // namespace mcsidecar
