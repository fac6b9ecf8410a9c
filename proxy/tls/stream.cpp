#include "proxy/tls/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <system_error>

#include "proxy/base/address.h"

namespace mcsidecar {

namespace {

using RecordBuffer = std::array<char, SSL3_RT_MAX_PLAIN_LENGTH>;

// Returns the plaintext of the next TLS record. Each record costs a system call and an
// authentication tag, so short slices are copied into `record` to fill it.
std::string_view get_next_record(const WriteBuffer& output, RecordBuffer& record) {
  std::array<iovec, 32> storage;
  const std::span<iovec> slices = output.peek(storage);
  const auto to_view = [](const iovec& slice, size_t max_size) {
    return std::string_view(static_cast<const char*>(slice.iov_base), slice.iov_len)
        .substr(0, max_size);
  };
  if (slices.size() == 1 || slices[0].iov_len >= record.size()) {
    return to_view(slices[0], record.size());
  }
  char* end = record.data();
  for (const iovec& slice : slices) end = write_text(end, to_view(slice, record.end() - end));
  return {record.data(), end};
}

}  // namespace

TlsStream::TlsStream(const TlsContext& context, int descriptor)
    : ssl_(SSL_new(context.handle()), SSL_free) {
  if (ssl_ == nullptr || SSL_set_fd(ssl_.get(), descriptor) != 1) {
    error_ = "TLS failed: " + take_tls_error();
    return;
  }
  SSL_set_accept_state(ssl_.get());
}

TlsStream::TlsStream(const TlsContext& context, int descriptor, const std::string& server_name)
    : TlsStream(context, descriptor) {
  if (error_) return;
  SSL* ssl = ssl_.get();
  SSL_set_connect_state(ssl);
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // OpenSSL skips host name verification if the name is empty.
  const bool is_name_set =
      !server_name.empty() && SSL_set1_host(ssl, server_name.c_str()) == 1 &&
      (is_ip(server_name) || SSL_set_tlsext_host_name(ssl, server_name.c_str()) == 1);
  if (!is_name_set) error_ = "TLS failed: invalid server name";
}

TlsStream::State TlsStream::do_handshake() {
  if (error_) return State::Closed;
  ERR_clear_error();
  const State state = handle_result(SSL_do_handshake(ssl_.get()));
  if (state == State::Closed && !error_) {
    error_ = "TLS failed: it closed the connection during the handshake";
  }
  return state;
}

size_t TlsStream::read(std::span<char> buffer) {
  ERR_clear_error();
  size_t total_bytes = 0;
  while (read_state_ != State::Closed && total_bytes < buffer.size()) {
    size_t bytes = 0;
    read_state_ = handle_result(
        SSL_read_ex(ssl_.get(), buffer.data() + total_bytes, buffer.size() - total_bytes, &bytes));
    total_bytes += bytes;
    if (read_state_ == State::Ready && !has_buffered_input()) read_state_ = State::WantsRead;
    if (read_state_ != State::Ready) break;
  }
  return total_bytes;
}

bool TlsStream::has_buffered_input() const {
  return ssl_ != nullptr && SSL_has_pending(ssl_.get()) == 1;
}

TlsStream::State TlsStream::write(WriteBuffer& output) {
  if (error_ || SSL_is_init_finished(ssl_.get()) == 0) return State::Closed;
  ERR_clear_error();
  RecordBuffer storage;
  while (!output.empty()) {
    const std::string_view record = get_next_record(output, storage);
    size_t bytes = 0;
    const State state =
        handle_result(SSL_write_ex(ssl_.get(), record.data(), record.size(), &bytes));
    if (state != State::Ready) return state;
    output.consume(bytes);
  }
  return State::Ready;
}

void TlsStream::send_close_notify() {
  if (!error_ && SSL_is_init_finished(ssl_.get()) == 1) SSL_shutdown(ssl_.get());
}

TlsStream::State TlsStream::handle_result(int result) {
  if (result == 1) return State::Ready;
  const int system_error = errno;
  switch (SSL_get_error(ssl_.get(), result)) {
    case SSL_ERROR_WANT_READ: return State::WantsRead;
    case SSL_ERROR_WANT_WRITE: return State::WantsWrite;
    case SSL_ERROR_ZERO_RETURN: break;
    case SSL_ERROR_SYSCALL:
      error_ = std::system_category().message(system_error);
      has_socket_error_ = true;
      break;
    default:
      const bool is_verify_error =
          ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
      std::string message = "TLS failed: " + take_tls_error();
      if (is_verify_error) {
        message.append(": ").append(
            X509_verify_cert_error_string(SSL_get_verify_result(ssl_.get())));
      }
      error_ = std::move(message);
  }
  return State::Closed;
}

}  // namespace mcsidecar
