// The running sidecar: its listeners, worker threads and control thread.
#pragma once

#include <functional>

#include "proxy/config/loader.h"

namespace mcsidecar {

// Serves until SIGTERM or SIGINT, then finishes the requests in flight. Throws if it cannot start.
// `config` was loaded from `files`, and `load_config` loads them again, on another thread.
void serve(const Config& config, std::vector<SourceFile> files,
           std::function<LoadResult()> load_config);

}  // namespace mcsidecar
