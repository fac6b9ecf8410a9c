// Maps a key to the same node as another client or proxy does, so that both can use the same cached
// items. A node's `name`, if set, replaces the name that the other software derives from its
// address.
#pragma once

#include <functional>
#include <string_view>

#include "routing/placement/placement.h"

namespace mcsidecar {

// Takes the hashed part of a key. Does not allocate for a key of up to 250 bytes.
using Locator = std::function<NodeIndex(std::string_view)>;

// `pool.placement.mode` must not be Native.
Locator make_compatible_locator(const PoolOptions& pool);

}  // namespace mcsidecar
