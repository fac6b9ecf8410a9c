// A connection without a socket. The test is the remote endpoint and triggers every event.
#pragma once

#include <string>

#include "proxy/worker/transport.h"

namespace mcsidecar {

// Moves up to `max_bytes` bytes from `output` to the end of `text`.
void drain_buffer(WriteBuffer& output, std::string& text, size_t max_bytes = SIZE_MAX);

class FakeTransport : public Transport {
 public:
  virtual ~FakeTransport() = default;

  bool write(WriteBuffer& output) override;
  void resume_reading() override { is_paused_ = false; }
  bool has_unread_bytes() const override { return !unread.empty(); }
  void close() override { handler = nullptr; }

  // Performs one read from `unread` into `handler`. Returns false if no byte was read.
  bool deliver_unread();
  // Accepts up to `bytes` more bytes from the engine, and reports that the transport is writable.
  void set_write_capacity(size_t bytes);
  // Reports end of stream if `error` is empty, and a network error otherwise.
  void close_remote(std::string_view error = {});
  std::string take_written() { return std::exchange(written, {}); }
  bool is_closed() const { return handler == nullptr; }

  TransportHandler* handler = nullptr;
  std::string unread;   // Sent by the remote endpoint.
  std::string written;  // Written by the engine.
  size_t write_capacity = SIZE_MAX;
  bool fails_writes = false;  // write() returns false.
  size_t write_count = 0;

 private:
  bool is_paused_ = false;
};

}  // namespace mcsidecar
