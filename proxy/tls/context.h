// The certificates and options that the TLS connections of a pool, or of the listeners, share. It
// is thread-safe. libssl is not initialized until the first TlsContext is created.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>

#include "proxy/base/security_options.h"

namespace mcsidecar {

class TlsContext {
 public:
  enum class Role : uint8_t { Client, Server };

  // A client without `settings.authorities` trusts the system's. A server with them requires a
  // client certificate. Throws std::invalid_argument, whose message includes no content of
  // `settings`.
  TlsContext(Role role, const TlsSettings& settings);

  SSL_CTX* handle() const { return handle_.get(); }

 private:
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> handle_;
};

// Returns the text of this thread's oldest OpenSSL error, and clears the error queue.
std::string take_tls_error();

}  // namespace mcsidecar
