#include "proxy/config/error_collector.h"

#include "proxy/base/format.h"

namespace mcsidecar {

void ErrorCollector::add(SourcePosition position, std::string message) {
  if (++count_ <= kMaxErrors) errors_.emplace(position, std::move(message));
}

ErrorLines ErrorCollector::format_lines() const {
  ErrorLines lines;
  lines.reserve(errors_.size() + 1);
  for (const auto& [position, message] : errors_) {
    lines.push_back(position == kCommandLinePosition
                        ? format_string("command line: {}", message)
                        : format_string("{}:{}:{}: {}", file_name_, position.line + 1,
                                        position.column + 1, message));
  }
  if (has_overflowed()) lines.push_back(format_string("{}: and more errors", file_name_));
  return lines;
}

}  // namespace mcsidecar
