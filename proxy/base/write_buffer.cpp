#include "proxy/base/write_buffer.h"

namespace mcsidecar {

namespace {
// Each size, plus the SharedBuffer's header, fits in one size class.
constexpr size_t kChunkSize = 32 * 1024 - 64;
constexpr size_t kSmallChunkSize = 2 * 1024 - 64;
}  // namespace

std::span<iovec> WriteBuffer::peek(std::span<iovec> slices) const {
  size_t count = 0;
  for (const Chunk* chunk = head_; chunk != nullptr && count < slices.size(); chunk = chunk->next) {
    const auto length = static_cast<size_t>(chunk->end - chunk->begin);
    if (length > 0) slices[count++] = {chunk->begin, length};
  }
  return slices.first(count);
}

void WriteBuffer::consume(size_t bytes) {
  size_ -= bytes;
  while (head_ != nullptr) {
    const auto length = static_cast<size_t>(head_->end - head_->begin);
    if (bytes < length) {
      head_->begin += bytes;
      return;
    }
    bytes -= length;
    memory_.destroy(std::exchange(head_, head_->next));
  }
  tail_ = nullptr;
  free_bytes_ = 0;
}

void WriteBuffer::grow(size_t bytes) {
  const bool use_small_chunk = size_ < kSmallChunkSize / 2 || memory_.is_above_high_watermark();
  const SharedBuffer storage(memory_,
                             std::max(bytes, use_small_chunk ? kSmallChunkSize : kChunkSize));
  add_chunk(storage, storage.data(), storage.data());
  free_bytes_ = storage.size();
}

void WriteBuffer::grow_and_append(std::string_view bytes) {
  grow(bytes.size());
  advance(write_text(tail_->end, bytes));
}

void WriteBuffer::append_shared(const SharedBuffer& value) {
  const Chunk* writable = free_bytes_ > 0 ? tail_ : nullptr;
  add_chunk(value, value.data(), value.data() + value.size());
  size_ += value.size();
  // Later writes use the free space of the previous chunk.
  if (writable != nullptr) add_chunk(writable->storage, writable->end, writable->end);
}

void WriteBuffer::add_chunk(const SharedBuffer& storage, char* begin, char* end) {
  auto* chunk = memory_.create<Chunk>();
  *chunk = {nullptr, storage, begin, end};
  (tail_ == nullptr ? head_ : tail_->next) = chunk;
  tail_ = chunk;
}

}  // namespace mcsidecar
