// A bump allocator over chunks from a MemoryPool. Everything is freed together when the arena is
// destroyed; destructors of the objects in it are the owner's responsibility.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "proxy/base/memory_pool.h"

namespace mcsidecar {

class Arena {
 public:
  static constexpr size_t kAlignment = 8;

  explicit Arena(MemoryPool& memory) : memory_(memory) {}
  ~Arena() {
    while (Chunk* chunk = last_chunk_) {
      last_chunk_ = chunk->previous;
      memory_.release(chunk, chunk->size);
    }
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  char* allocate(size_t size) {
    size = (size + kAlignment - 1) / kAlignment * kAlignment;
    if (static_cast<size_t>(end_ - next_) < size) add_chunk(size);
    return std::exchange(next_, next_ + size);
  }

 private:
  struct Chunk {
    Chunk* previous;
    size_t size;
  };

  static constexpr size_t kFirstChunkSize = 640;
  static constexpr size_t kMaxChunkSize = 10 << 10;

  // Chunk sizes double, so that a small arena has little unused space and a large one few chunks.
  void add_chunk(size_t min_size) {
    const size_t preferred_size =
        last_chunk_ == nullptr ? kFirstChunkSize : std::min(last_chunk_->size * 2, kMaxChunkSize);
    const size_t size = std::max(preferred_size, sizeof(Chunk) + min_size);
    last_chunk_ = new (memory_.allocate(size)) Chunk{last_chunk_, size};
    next_ = reinterpret_cast<char*>(last_chunk_ + 1);
    end_ = reinterpret_cast<char*>(last_chunk_) + size;
  }

  MemoryPool& memory_;
  Chunk* last_chunk_ = nullptr;
  char* next_ = nullptr;
  char* end_ = nullptr;
};

}  // namespace mcsidecar
