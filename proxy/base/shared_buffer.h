// A reference-counted slice of a block from a worker's MemoryPool. Copies share the bytes. The
// count is not atomic, so a SharedBuffer must stay on its worker's thread. Only its creator may
// write to it, and only before sharing it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "proxy/base/memory_pool.h"

namespace mcsidecar {

class SharedBuffer {
 public:
  SharedBuffer() = default;
  SharedBuffer(MemoryPool& memory, size_t size) {
    if (size == 0) return;
    size_ = static_cast<uint32_t>(size);
    header_ = new (memory.allocate(sizeof(Header) + size)) Header{&memory, size_, 1};
  }
  SharedBuffer(MemoryPool& memory, std::string_view bytes) : SharedBuffer(memory, bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), data());
  }
  SharedBuffer(const SharedBuffer& other)
      : header_(other.header_), offset_(other.offset_), size_(other.size_) {
    if (header_ != nullptr) ++header_->reference_count;
  }
  SharedBuffer(SharedBuffer&& other) noexcept { swap(other); }
  SharedBuffer& operator=(SharedBuffer other) noexcept {
    swap(other);
    return *this;
  }
  [[gnu::always_inline]] ~SharedBuffer() {
    if (header_ != nullptr && --header_->reference_count == 0) free_block(header_);
  }

  void reset() {
    if (header_ != nullptr && --header_->reference_count == 0) free_block(header_);
    header_ = nullptr;
    offset_ = size_ = 0;
  }

  char* data() const {
    return header_ == nullptr ? nullptr : reinterpret_cast<char*>(header_ + 1) + offset_;
  }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data(), size_}; }

  SharedBuffer slice(size_t offset, size_t size) const {
    SharedBuffer part = *this;
    part.offset_ += static_cast<uint32_t>(offset);
    part.size_ = static_cast<uint32_t>(size);
    return part;
  }

 private:
  struct Header {
    MemoryPool* memory;
    uint32_t capacity;
    uint32_t reference_count;
  };

  [[gnu::noinline]] static void free_block(Header* header) {
    header->memory->release(header, sizeof(Header) + header->capacity);
  }

  void swap(SharedBuffer& other) noexcept {
    std::swap(header_, other.header_);
    std::swap(offset_, other.offset_);
    std::swap(size_, other.size_);
  }

  Header* header_ = nullptr;
  uint32_t offset_ = 0;
  uint32_t size_ = 0;
};

}  // namespace mcsidecar
