#include "patterns/namespace/namespace_key.h"

namespace mcsidecar {

std::optional<ParsedNamespaceKey> parse_namespace_key(const NamespaceOptions& options,
                                                      std::string_view key) {
  ParsedNamespaceKey parsed;
  size_t other_count = 0;
  size_t wildcard_count = 0;
  uint32_t segment_mask = options.segments;
  for (bool is_last = false; !is_last; segment_mask >>= 1) {
    const std::string_view segment = key.substr(0, key.find(':'));
    is_last = segment.size() == key.size();
    if (!is_last) key.remove_prefix(segment.size() + 1);
    if ((segment_mask & 1) != 0) {
      parsed.name.append(segment);
    } else {
      ++other_count;
      if (segment == "*") ++wildcard_count;
    }
    if (segment_mask > 1 && !is_last) parsed.name.push_back(':');
  }
  if (segment_mask != 0) return std::nullopt;
  parsed.is_wildcard = wildcard_count > 0 && wildcard_count == other_count;
  return parsed;
}

}  // namespace mcsidecar
