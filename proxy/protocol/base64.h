// Base64 keys, for the meta protocol's b flag.
#pragma once

#include <optional>
#include <string_view>

#include "proxy/base/write_buffer.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

void print_base64(WriteBuffer& out, std::string_view key);

// As lenient as memcached: bytes outside the alphabet are skipped, and padding ends the key.
std::optional<Key> decode_base64_key(std::string_view text);

}  // namespace mcsidecar
