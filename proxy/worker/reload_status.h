// The results of reloads, for `stats` and the admin port. The initial load does not count as one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proxy/base/time.h"

namespace mcsidecar {

struct ReloadStatus {
  std::string error;  // The errors of the latest attempt, one on each line, or empty.
  WallTime time;      // Of the latest attempt, or of the start.
  uint64_t successes = 0;
  uint64_t failures = 0;
  uint64_t content_hash = 0;               // XXH3 of the file being served; 0 without one.
  std::vector<std::string> needs_restart;  // Settings that were changed and are not in effect.

  bool ok() const { return error.empty(); }
};

}  // namespace mcsidecar
