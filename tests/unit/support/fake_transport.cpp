#include "tests/unit/support/fake_transport.h"

#include <array>

namespace mcsidecar {

void drain_buffer(WriteBuffer& output, std::string& text, size_t max_bytes) {
  while (max_bytes > 0 && !output.empty()) {
    std::array<iovec, 1> storage{};
    const iovec slice = output.peek(storage).front();
    const size_t size = std::min(slice.iov_len, max_bytes);
    text.append(static_cast<const char*>(slice.iov_base), size);
    output.consume(size);
    max_bytes -= size;
  }
}

bool FakeTransport::write(WriteBuffer& output) {
  if (fails_writes) return false;
  ++write_count;
  const size_t size = std::min(write_capacity, output.size());
  drain_buffer(output, written, size);
  write_capacity -= size;
  return true;
}

bool FakeTransport::deliver_unread() {
  if (is_closed() || is_paused_ || unread.empty()) return false;
  const std::span<char> space = handler->get_read_space();
  is_paused_ = space.empty();
  if (is_paused_) return false;
  const size_t size = unread.copy(space.data(), space.size());
  unread.erase(0, size);
  handler->on_read(size);
  return true;
}

void FakeTransport::set_write_capacity(size_t bytes) {
  write_capacity = bytes;
  if (!is_closed()) handler->on_writable();
}

void FakeTransport::close_remote(std::string_view error) {
  if (!is_closed())
    handler->on_end(error.empty() ? CloseCause::EndOfStream : CloseCause::NetworkError, error);
}

}  // namespace mcsidecar
