// Finds the namespace of a key. Segments are separated by ':'.
#pragma once

#include <optional>
#include <string_view>

#include "patterns/options.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

struct ParsedNamespaceKey {
  // The GenerationTable hash of the namespace. It differs from that of a key equal to `name`.
  uint64_t get_group_hash() const { return combine_hashes(hash_bytes(name), 0); }

  Key name;  // The key up to its last identifying segment, with the other segments empty.
  bool is_wildcard = false;  // Every other segment is "*".
};

// Returns nothing if `key` has too few segments to be in a namespace.
std::optional<ParsedNamespaceKey> parse_namespace_key(const NamespaceOptions& options,
                                                      std::string_view key);

}  // namespace mcsidecar
