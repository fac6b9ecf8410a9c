// Makes Asio allocate a completion handler from a MemoryPool. Asio's own cache has two blocks, so
// with more than two sockets every operation would allocate from the heap.
#pragma once

#include <boost/asio/bind_allocator.hpp>

#include "proxy/base/memory_pool.h"

namespace mcsidecar {

// Only for handlers that start and run on the thread that owns `memory`.
template <typename Handler>
auto bind_memory_pool(MemoryPool& memory, Handler handler) {
  return boost::asio::bind_allocator(PoolAllocator<void>(memory), std::move(handler));
}

}  // namespace mcsidecar
