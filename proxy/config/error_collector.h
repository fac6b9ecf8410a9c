// Collects the errors of one file, each with its position.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace mcsidecar {

// Zero-based.
struct SourcePosition {
  int line = 0;
  int column = 0;

  auto operator<=>(const SourcePosition&) const = default;
};

// The position of a value that was given on the command line.
inline constexpr SourcePosition kCommandLinePosition{.line = -1};

// "FILE:LINE:COLUMN: message" for each error, sorted by position.
using ErrorLines = std::vector<std::string>;

class ErrorCollector {
 public:
  explicit ErrorCollector(std::string file_name) : file_name_(std::move(file_name)) {}

  void add(SourcePosition position, std::string message);
  size_t count() const { return count_; }
  // True once add() has discarded an error. Callers should then stop looking for more.
  bool has_overflowed() const { return count_ > kMaxErrors; }
  ErrorLines format_lines() const;

 private:
  static constexpr size_t kMaxErrors = 200;

  std::string file_name_;
  std::set<std::pair<SourcePosition, std::string>> errors_;
  size_t count_ = 0;
};

}  // namespace mcsidecar
