// Bytes that were read from one socket and are not parsed yet. Reads go into a scratch area that
// all of a worker's sockets share, and only the unparsed remainder is retained, so an idle
// connection uses no memory. Call prepare(), commit(), parse, and then retain() before any other
// socket reads.
#pragma once

#include <span>
#include <string_view>

#include "proxy/base/shared_buffer.h"

namespace mcsidecar {

class ReadBuffer {
 public:
  ReadBuffer(MemoryPool& memory, std::span<char> scratch) : memory_(memory), scratch_(scratch) {}

  // Returns space for at most `max_bytes`, or none if a long line exceeds the memory limit.
  std::span<char> prepare(size_t max_bytes);
  // Instead of prepare(): returns space in a new block of `block_size` bytes from the pool, so that
  // the parser can keep slices of block() without a copy.
  std::span<char> prepare_block(size_t block_size);
  void commit(size_t bytes);
  void retain();
  void clear() {
    unparsed_ = {};
    retain();
  }

  // The pool memory that unparsed() points into, or an empty buffer if it is in the scratch area.
  SharedBuffer block() const { return location_ == Location::Scratch ? SharedBuffer() : retained_; }
  std::string_view& unparsed() { return unparsed_; }
  size_t buffered_bytes() const { return retained_.size(); }

 private:
  enum class Location : uint8_t {
    Retained,  // In `retained_`, which retain() does not copy.
    Scratch,
    Block,  // In `retained_`, which is too large to keep for a remainder.
  };

  // Unparsed bytes are copied in front of this offset, so that reads start on a page boundary.
  size_t headroom() const { return scratch_.size() / 16; }
  bool fits_in_scratch() const { return unparsed_.size() <= headroom(); }

  MemoryPool& memory_;
  std::span<char> scratch_;
  SharedBuffer retained_;
  std::string_view unparsed_;
  Location location_ = Location::Retained;
};

}  // namespace mcsidecar
