// Encodes requests for one node connection and parses their replies, which arrive in request order.
// Parsing is strict: bytes that do not answer the oldest pending request are a protocol error, and
// the connection must be closed. A value that does not fit in memory is skipped, and its reply has
// Status::OutOfMemory.
#pragma once

#include <string_view>

#include "proxy/base/security_options.h"
#include "proxy/base/write_buffer.h"
#include "proxy/protocol/exchange.h"

namespace mcsidecar {

inline constexpr size_t kMaxNodeStatsSize = size_t{4} << 20;
// The largest item size limit that memcached accepts.
inline constexpr uint32_t kMaxNodeValueSize = uint32_t{1} << 30;

// The bytes of one socket read, which usually hold many replies.
class ReplyRun {
 public:
  static constexpr size_t kMaxSliceSize = WriteBuffer::kMaxCopySize;

  // If `unparsed` points into `block`, small replies are slices of it. Otherwise they are copies.
  ReplyRun(MemoryPool& memory, std::string_view unparsed, SharedBuffer block = {})
      : input(unparsed), memory_(memory), block_(std::move(block)) {}

  // Whether the first `size` bytes of `input` have arrived and can be taken in one piece.
  bool can_slice(size_t size) const {
    return size <= input.size() && size <= kMaxSliceSize &&
           (block_.data() != nullptr || memory_.can_allocate(size));
  }

  // Removes `size` bytes from `input`, and returns the `value_size` bytes at `value_offset` in
  // them. All `size` bytes stay readable around the result. Requires can_slice(size).
  SharedBuffer take_slice(size_t size, size_t value_offset, size_t value_size) {
    const std::string_view bytes(input.begin(), input.begin() + size);
    input.remove_prefix(size);
    if (block_.data() == nullptr) return copy_slice(bytes, value_offset, value_size);
    return block_.slice(bytes.data() - block_.data() + value_offset, value_size);
  }

  std::string_view input;  // The unparsed bytes.

 private:
  [[gnu::noinline]] SharedBuffer copy_slice(std::string_view bytes, size_t offset, size_t size) {
    return SharedBuffer(memory_, bytes).slice(offset, size);
  }

  MemoryPool& memory_;
  SharedBuffer block_;
};

class NodeCodec {
 public:
  enum class Result : uint8_t { NeedMore, Done, ProtocolError };

  virtual ~NodeCodec() = default;

  // Returns an Op::Login request, whose reply is Ok if the node accepts `credentials`.
  virtual Request make_login_request(const Credentials& credentials) = 0;
  // Encodes the request as `exchange.wire` specifies, and sets `exchange.wire.reply_format`.
  virtual void write(Exchange& exchange, WriteBuffer& out) = 0;
  // After NeedMore, call it again with the same exchange and more input.
  virtual Result parse(ReplyRun& run, Exchange& exchange) = 0;
};

}  // namespace mcsidecar
