#include "proxy/base/read_buffer.h"

#include "proxy/base/string_util.h"

namespace mcsidecar {

std::span<char> ReadBuffer::prepare(size_t max_bytes) {
  if (location_ == Location::Block) retain();  // The previous read returned no bytes.
  if (fits_in_scratch()) {
    return scratch_.subspan(headroom(), std::min(max_bytes, scratch_.size() - headroom()));
  }

  // A long line grows in place, by doubling, so that it costs linear time.
  const size_t size = unparsed_.size();
  auto used = static_cast<size_t>(unparsed_.data() - retained_.data()) + size;
  if (used == retained_.size()) {
    if (!memory_.can_allocate(size * 2)) return {};
    SharedBuffer larger(memory_, size * 2);
    write_text(larger.data(), unparsed_);
    retained_ = std::move(larger);
    unparsed_ = {retained_.data(), size};
    used = size;
  }
  return {retained_.data() + used, retained_.size() - used};
}

std::span<char> ReadBuffer::prepare_block(size_t block_size) {
  if (unparsed_.size() > block_size / 2) return prepare(block_size);
  SharedBuffer block(memory_, block_size);
  write_text(block.data(), unparsed_);
  retained_ = std::move(block);
  unparsed_ = {retained_.data(), unparsed_.size()};
  location_ = Location::Block;
  return {retained_.data() + unparsed_.size(), block_size - unparsed_.size()};
}

void ReadBuffer::commit(size_t bytes) {
  const char* begin = unparsed_.data();
  if (location_ != Location::Block && fits_in_scratch()) {
    char* moved = scratch_.data() + headroom() - unparsed_.size();
    write_text(moved, unparsed_);
    begin = moved;
    location_ = Location::Scratch;
  }
  unparsed_ = {begin, unparsed_.size() + bytes};
}

void ReadBuffer::retain() {
  if (location_ == Location::Retained && !unparsed_.empty()) return;
  // Short remainders share one size class, so that they reuse the same free blocks.
  constexpr size_t kMinCapacity = 300;
  const size_t size = unparsed_.size();
  SharedBuffer remainder(memory_, size == 0 ? 0 : std::max(size, kMinCapacity));
  write_text(remainder.data(), unparsed_);
  retained_ = remainder.slice(0, size);
  unparsed_ = retained_.view();
  location_ = Location::Retained;
}

}  // namespace mcsidecar
