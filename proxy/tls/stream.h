// TLS over one non-blocking socket, which the caller owns and waits on. The handshake must finish
// before read() or write() is called.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "proxy/base/write_buffer.h"
#include "proxy/tls/context.h"

namespace mcsidecar {

class TlsStream {
 public:
  // WantsRead and WantsWrite are OpenSSL's terms: retry once the socket is readable, or writable.
  enum class State : uint8_t { Ready, WantsRead, WantsWrite, Closed };

  // The server side.
  TlsStream(const TlsContext& context, int descriptor);
  // The client side. `server_name` is the host name or IP address that the certificate must match.
  TlsStream(const TlsContext& context, int descriptor, const std::string& server_name);

  State do_handshake();
  // Returns the number of bytes read. read_state() then says when to read again.
  size_t read(std::span<char> buffer);
  // Ready means immediately: OpenSSL has buffered bytes, for which the socket will not be readable.
  State read_state() const { return read_state_; }
  // True if OpenSSL has received bytes that read() has not returned.
  bool has_buffered_input() const;
  // Consumes what the socket accepts. The next call must pass the remaining bytes unchanged.
  State write(WriteBuffer& output);
  // Sends the close_notify alert, if that does not block.
  void send_close_notify();

  // Why the stream failed. Nothing if it is open, or was closed normally.
  const std::optional<std::string>& error() const { return error_; }
  // Whether error() comes from the socket, and not from TLS.
  bool has_socket_error() const { return has_socket_error_; }

 private:
  // Converts the return value of an SSL_* call, and records any error.
  State handle_result(int result);

  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  State read_state_ = State::Ready;
  std::optional<std::string> error_;
  bool has_socket_error_ = false;
};

}  // namespace mcsidecar
