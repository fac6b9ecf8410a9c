// Tests whether an address refers to this host or to this sidecar, without resolving names.
#pragma once

#include <expected>
#include <string>

#include "proxy/config/config.h"

namespace mcsidecar {

// True for a loopback address or a Unix socket.
bool is_local_address(const Address& address);

// True if a connection to `node` would reach one of the listeners in `config`.
bool is_own_address(const Config& config, const Address& node);

// Fails if a node is the sidecar itself, which would forward each request in a loop. This is not
// part of validate_config(), because `check` often runs on another host than the sidecar.
std::expected<void, std::string> check_for_proxy_loop(const Config& config);

}  // namespace mcsidecar
