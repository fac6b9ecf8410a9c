// Counts heap allocations: the malloc family, and therefore every form of operator new.
#pragma once

#include <cstdint>

namespace mcsidecar {

// Applies to the calling thread. The count covers only threads with counting enabled.
void set_allocation_counting(bool is_enabled);
uint64_t get_allocation_count();

}  // namespace mcsidecar
