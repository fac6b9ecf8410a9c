// The interface between the engine and sockets. proxy/io implements it with Asio, and tests fake
// it. A transport never calls its handler from inside a call that the handler made.
#pragma once

#include <span>
#include <string_view>

#include "proxy/base/address.h"
#include "proxy/base/write_buffer.h"

namespace mcsidecar {

struct TlsConfig;

// Why a connection ended. A transport reports only the first three.
enum class CloseCause : uint8_t {
  EndOfStream,
  NetworkError,
  TlsError,
  AuthenticationError,
  ProtocolError,
  Timeout,
  Local,  // The sidecar no longer needs it.
};

// The engine's side of a connection.
class TransportHandler {
 public:
  // The destination of the next read. If it is not empty, the transport must read immediately.
  virtual std::span<char> get_read_space() = 0;
  virtual void on_read(size_t bytes) = 0;
  // The connection is established, or accepts more bytes after a partial write.
  virtual void on_writable() = 0;
  // No more bytes will arrive. The handler must still close the transport. `message` is for logs,
  // and is empty for EndOfStream.
  virtual void on_end(CloseCause cause, std::string_view message) = 0;
  // The TLS settings for an outbound connection, or null. The handler sees only plaintext.
  virtual const TlsConfig* get_tls_config() const { return nullptr; }

 protected:
  ~TransportHandler() = default;
};

// The socket's side of a connection.
class Transport {
 public:
  // Consumes as much of `output` as it can without blocking. Returns false on a permanent failure.
  virtual bool write(WriteBuffer& output) = 0;
  // Resumes reading after get_read_space() returned an empty span.
  virtual void resume_reading() = 0;
  // True if bytes have arrived that the handler has not received yet.
  virtual bool has_unread_bytes() const = 0;
  // Afterwards the transport must not be used, and it makes no more calls.
  virtual void close() = 0;

 protected:
  ~Transport() = default;
};

class Connector {
 public:
  // Starts to connect. `handler` must not write before on_writable(). Closing the transport
  // discards unsent bytes, so that they cannot reach the node late.
  virtual Transport& connect(const Address& address, TransportHandler& handler) = 0;

 protected:
  ~Connector() = default;
};

}  // namespace mcsidecar
