// `mcsidecar probe`: a readiness check for container images that have no shell.
#pragma once

#include <expected>
#include <string>

#include "proxy/base/address.h"

namespace mcsidecar {

// Succeeds if GET /ready on `admin_address` returns 200.
std::expected<void, std::string> probe_readiness(const Address& admin_address);

}  // namespace mcsidecar
