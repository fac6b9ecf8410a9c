#include "proxy/tls/context.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <stdexcept>
#include <vector>

namespace mcsidecar {

namespace {

template <typename T>
using OpenSslPtr = std::unique_ptr<T, void (*)(T*)>;

void throw_unless(bool condition, const std::string& message) {
  if (!condition) throw std::invalid_argument(message + " (" + take_tls_error() + ")");
}

OpenSslPtr<BIO> make_memory_bio(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

// Without this callback, OpenSSL would prompt for a passphrase on the terminal.
int refuse_passphrase(char*, int, int, void*) {
  return -1;
}

std::vector<OpenSslPtr<X509>> read_certificates(const std::string& pem,
                                                const std::string& setting) {
  const OpenSslPtr<BIO> bio = make_memory_bio(pem);
  std::vector<OpenSslPtr<X509>> certificates;
  while (X509* certificate = PEM_read_bio_X509(bio.get(), nullptr, refuse_passphrase, nullptr)) {
    certificates.emplace_back(certificate, X509_free);
  }
  const bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  throw_unless(is_at_end && !certificates.empty(), setting + " does not hold PEM certificates");
  ERR_clear_error();
  return certificates;
}

void load_identity(SSL_CTX* context, const TlsSettings& settings) {
  const auto chain = read_certificates(settings.certificate, "certificate_file");
  const OpenSslPtr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(make_memory_bio(settings.key.reveal()).get(), nullptr,
                              refuse_passphrase, nullptr),
      EVP_PKEY_free);
  throw_unless(key != nullptr, "key_file does not hold a PEM private key without a passphrase");
  throw_unless(X509_check_private_key(chain.front().get(), key.get()) == 1,
               "key_file is not the key of the first certificate in certificate_file");
  bool is_loaded = SSL_CTX_use_certificate(context, chain.front().get()) == 1 &&
                   SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (size_t index = 1; is_loaded && index < chain.size(); ++index) {
    is_loaded = SSL_CTX_add1_chain_cert(context, chain[index].get()) == 1;
  }
  throw_unless(is_loaded, "certificate_file cannot be used");
}

void load_authorities(SSL_CTX* context, const std::string& authorities) {
  if (authorities.empty()) {
    return throw_unless(SSL_CTX_set_default_verify_paths(context) == 1,
                        "the system's certificate authorities cannot be read");
  }
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  // Trust every certificate in `ca_file`, including intermediate ones.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const OpenSslPtr<X509>& authority : read_certificates(authorities, "ca_file")) {
    throw_unless(X509_STORE_add_cert(store, authority.get()) == 1, "ca_file cannot be used");
  }
}

}  // namespace

TlsContext::TlsContext(Role role, const TlsSettings& settings)
    : handle_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* context = handle();
  throw_unless(context != nullptr, "TLS is not available");
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  }
  // An EOF without close_notify is safe: commands and replies are framed, so truncation is
  // detected.
  SSL_CTX_set_options(context,
                      SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  // Frees the record buffers of idle clients, of which there can be thousands.
  if (role == Role::Server) SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);

  if (!settings.certificate.empty()) load_identity(context, settings);
  if (role == Role::Client ? settings.verify : !settings.authorities.empty()) {
    load_authorities(context, settings.authorities);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
}

std::string take_tls_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "unknown error" : reason;
}

}  // namespace mcsidecar
