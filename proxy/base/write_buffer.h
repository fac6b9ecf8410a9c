// Bytes that are waiting to be written to one socket. Small strings are copied into shared chunks,
// and large values are referenced without a copy. An empty buffer uses no memory.
#pragma once

#include <sys/uio.h>

#include <span>
#include <string_view>

#include "proxy/base/shared_buffer.h"
#include "proxy/base/string_util.h"

namespace mcsidecar {

class WriteBuffer {
 public:
  // The caller must ensure that one print() writes at most this many bytes.
  static constexpr size_t kMaxPrintSize = 1024;
  // Larger values are referenced, not copied.
  static constexpr size_t kMaxCopySize = 4096;

  explicit WriteBuffer(MemoryPool& memory) : memory_(memory) {}
  ~WriteBuffer() { clear(); }
  WriteBuffer(const WriteBuffer&) = delete;
  WriteBuffer& operator=(const WriteBuffer&) = delete;

  // Appends strings, characters and decimal numbers.
  template <typename... Parts>
  void print(const Parts&... parts) {
    reserve(kMaxPrintSize);
    advance(write_text(tail_->end, parts...));
  }

  void append(const SharedBuffer& value) {
    value.size() > kMaxCopySize ? append_shared(value) : append_copy(value.view());
  }

  void append_copy(std::string_view bytes) {
    if (bytes.empty()) return;  // An empty buffer has no tail chunk.
    if (free_bytes_ < bytes.size()) return grow_and_append(bytes);
    char* destination = tail_->end;
    advance(destination + bytes.size());
    std::memcpy(destination, bytes.data(), bytes.size());
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // Fills `slices` from the front of the queue and returns the part that it used.
  std::span<iovec> peek(std::span<iovec> slices) const;
  void consume(size_t bytes);
  void clear() { consume(size_); }

 private:
  struct Chunk {
    Chunk* next = nullptr;
    SharedBuffer storage;
    char* begin = nullptr;
    char* end = nullptr;
  };

  void reserve(size_t bytes) {
    if (free_bytes_ < bytes) grow(bytes);
  }
  void advance(char* end) {
    const auto bytes = static_cast<size_t>(end - tail_->end);
    tail_->end = end;
    size_ += bytes;
    free_bytes_ -= bytes;
  }
  void grow(size_t bytes);
  void grow_and_append(std::string_view bytes);
  void append_shared(const SharedBuffer& value);
  void add_chunk(const SharedBuffer& storage, char* begin, char* end);

  MemoryPool& memory_;
  Chunk* head_ = nullptr;
  Chunk* tail_ = nullptr;
  size_t size_ = 0;
  size_t free_bytes_ = 0;  // Writable bytes after the tail's end.
};

}  // namespace mcsidecar
