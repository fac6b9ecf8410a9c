// Which requests the binary protocol, and therefore a node with SASL, can express.
#pragma once

#include <expected>
#include <string_view>

#include "proxy/protocol/message.h"

namespace mcsidecar {

// On failure, returns the error line for the client. `fields` are the fields to fetch.
std::expected<void, std::string_view> check_binary_support(const Request& request,
                                                           FieldMask fields);

}  // namespace mcsidecar
