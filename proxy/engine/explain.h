// `mcsidecar explain`: reports a key's route, patterns and nodes, without network I/O.
#pragma once

#include <string>
#include <string_view>

#include "proxy/config/config.h"

namespace mcsidecar {

// Throws std::invalid_argument if the key is not valid or no route matches it.
std::string explain(const Config& config, std::string_view key);

}  // namespace mcsidecar
