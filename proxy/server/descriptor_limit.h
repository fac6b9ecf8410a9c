// Divides the process's file descriptors between client connections and everything else.
#pragma once

#include "proxy/config/config.h"

namespace mcsidecar {

// Raises the soft RLIMIT_NOFILE to the hard limit, and returns it.
size_t raise_descriptor_limit();

// The number of client connections that leaves descriptors for the nodes and the admin port.
size_t compute_max_client_connections(const Config& config, size_t descriptor_limit);

}  // namespace mcsidecar
