#include "proxy/base/memory_pool.h"

#include <malloc.h>

namespace mcsidecar {

MemoryPool::~MemoryPool() {
  for (size_t index = 0; index < kClassCount; ++index) free_blocks(index, free_[index].length);
}

void MemoryPool::trim() {
  const size_t initial_cached_bytes = cached_;
  for (size_t index = 0; index < kClassCount; ++index) {
    free_blocks(index, free_[index].min_length);
    free_[index].min_length = free_[index].length;
  }
  if (cached_ < initial_cached_bytes) malloc_trim(0);
}

void* MemoryPool::allocate_from_heap(size_t bytes) {
  // Cached blocks count against the limit too. The largest are freed first.
  const size_t initial_cached_bytes = cached_;
  for (size_t index = kClassCount; index-- > 0 && cached_ > 0 && used_ + cached_ > limit_;) {
    free_blocks(index, free_[index].length);
  }
  if (initial_cached_bytes - cached_ > limit_ / 8) malloc_trim(0);
  return ::operator new(bytes);
}

void MemoryPool::free_blocks(size_t index, size_t count) {
  FreeList& list = free_[index];
  for (; count > 0; --count) {
    FreeBlock* block = list.head;
    ASAN_UNPOISON_MEMORY_REGION(block, get_class_size(index));
    list.head = block->next;
    --list.length;
    cached_ -= get_class_size(index);
    ::operator delete(block);
  }
  list.min_length = 0;
}

}  // namespace mcsidecar
