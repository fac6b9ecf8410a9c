#include "tests/allocation/counter.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

namespace {

thread_local bool is_counting = false;
std::atomic<uint64_t> allocation_count = 0;

template <typename Block>
Block record_allocation(Block block) {
  if (is_counting) ++allocation_count;
  return block;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
#ifdef MCSIDECAR_SANITIZED
// The sanitizer owns malloc, and calls this.
void __sanitizer_malloc_hook(const volatile void* block, size_t) {
  record_allocation(block);
}
#else
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) {
  return record_allocation(__libc_malloc(size));
}
void* calloc(size_t count, size_t size) {
  return record_allocation(__libc_calloc(count, size));
}
void* realloc(void* block, size_t size) {
  return record_allocation(__libc_realloc(block, size));
}
void* aligned_alloc(size_t alignment, size_t size) {
  return record_allocation(__libc_memalign(alignment, size));
}
int posix_memalign(void** block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

void mcsidecar::set_allocation_counting(bool is_enabled) {
  is_counting = is_enabled;
}

uint64_t mcsidecar::get_allocation_count() {
  return allocation_count;
}
