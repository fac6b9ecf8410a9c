// A worker's buffer allocator: blocks in size classes, recycled through free lists and counted
// against a limit. allocate() never fails, so code that takes a size from the network must call
// can_allocate() first, and code that starts new work must check is_above_high_watermark().
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include <sanitizer/asan_interface.h>

namespace mcsidecar {

class MemoryPool {
 public:
  // Allocations up to this size have a separate reserve: see can_allocate().
  static constexpr size_t kMaxSmallSize = 2048;

  explicit MemoryPool(size_t limit) : limit_(limit) {}
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  void* allocate(size_t size) {
    const size_t index = get_class_index(size);
    const size_t bytes = get_class_size(index);
    FreeList& list = free_[index];
    used_ += bytes;
    if (list.head == nullptr) return allocate_from_heap(bytes);
    FreeBlock* block = list.head;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    list.head = block->next;
    if (--list.length < list.min_length) list.min_length = list.length;
    cached_ -= bytes;
    return block;
  }

  void release(void* block, size_t size) {
    const size_t index = get_class_index(size);
    const size_t bytes = get_class_size(index);
    FreeList& list = free_[index];
    list.head = new (block) FreeBlock{list.head};
    ++list.length;
    used_ -= bytes;
    cached_ += bytes;
    ASAN_POISON_MEMORY_REGION(block, bytes);
  }

  template <typename T, typename... Args>
  T* create(Args&&... args) {
    return new (allocate(sizeof(T))) T(std::forward<Args>(args)...);
  }

  template <typename T>
  void destroy(T* object) {
    object->~T();
    release(object, sizeof(T));
  }

  // The last 32nd of the limit is reserved for allocations that cannot be refused, such as output
  // buffers. The eighth before it is reserved for small ones, so that large ones cannot starve
  // them.
  bool can_allocate(size_t size) const {
    const size_t capacity = limit_ - limit_ / 32;
    if (size <= kMaxSmallSize) return used_ < capacity;
    return size <= max_value_size() &&
           used_ + get_class_size(get_class_index(size)) <= capacity - limit_ / 8;
  }
  size_t high_watermark() const { return limit_ - limit_ / 4; }
  bool is_above_high_watermark() const { return used_ > high_watermark(); }
  // Below this, optimizations that cost memory are allowed.
  bool is_below_low_watermark() const { return used_ < limit_ / 4; }
  size_t max_value_size() const { return limit_ / 2; }

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }
  size_t cached() const { return cached_; }
  void set_limit(size_t limit) { limit_ = limit; }

  // Frees the cached blocks that were not reused since the previous call.
  void trim();

 private:
  struct FreeBlock {
    FreeBlock* next;
  };
  struct FreeList {
    FreeBlock* head = nullptr;
    size_t length = 0;
    size_t min_length = 0;  // Since the last trim().
  };

  static constexpr size_t kClassCount = 112;

  // 64 bytes, then four classes for each power of two, so internal fragmentation is at most 20%.
  static constexpr size_t get_class_index(size_t size) {
    if (size <= 64) return 0;
    const size_t width = std::bit_width(size - 1);
    return (width - 7) * 4 + ((size - 1) >> (width - 3)) - 3;
  }
  static constexpr size_t get_class_size(size_t index) {
    return (4 + index % 4) << (4 + index / 4);
  }

  void* allocate_from_heap(size_t bytes);
  void free_blocks(size_t index, size_t count);

  size_t limit_;
  size_t used_ = 0;
  size_t cached_ = 0;
  std::array<FreeList, kClassCount> free_{};
};

// A standard allocator that allocates from a MemoryPool.
template <typename T>
struct PoolAllocator {
  using value_type = T;

  explicit PoolAllocator(MemoryPool& pool) : memory(&pool) {}
  template <typename U>
  PoolAllocator(const PoolAllocator<U>& other) : memory(other.memory) {}

  T* allocate(size_t count) { return static_cast<T*>(memory->allocate(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { memory->release(block, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;

  MemoryPool* memory;
};

struct PoolDeleter {
  void operator()(auto* object) const { memory->destroy(object); }
  MemoryPool* memory = nullptr;
};

template <typename T>
using PoolPtr = std::unique_ptr<T, PoolDeleter>;

template <typename T, typename... Args>
PoolPtr<T> make_pooled(MemoryPool& memory, Args&&... args) {
  return PoolPtr<T>(memory.create<T>(std::forward<Args>(args)...), PoolDeleter{&memory});
}

}  // namespace mcsidecar
