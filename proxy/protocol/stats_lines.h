// Reads the "STAT name value" lines of a stats reply.
#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/base/string_util.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

struct StatLine {
  std::string_view name;
  std::string_view value;
};

// Removes the first line from `lines`.
inline StatLine take_stat_line(std::string_view& lines) {
  std::string_view line = take_line(lines);
  take_token(line);
  const std::string_view name = take_token(line);
  return {name, line.substr(line.empty() ? 0 : 1)};
}

// Returns an empty value if `name` is absent.
inline std::string_view find_stat(const Reply& stats, std::string_view name) {
  for (std::string_view lines = stats.value.view(); !lines.empty();) {
    if (const StatLine line = take_stat_line(lines); line.name == name) return line.value;
  }
  return {};
}

inline uint64_t parse_stat_number(const Reply& stats, std::string_view name,
                                  uint64_t default_value = 0) {
  return parse_number<uint64_t>(find_stat(stats, name)).value_or(default_value);
}

}  // namespace mcsidecar
