// std::format behind a non-template function: instantiating it adds 4 s to a file's compile time.
#pragma once

#include <format>
#include <string>

namespace mcsidecar {

std::string vformat_string(std::string_view format, std::format_args args);

template <typename... Args>
std::string format_string(std::format_string<const Args&...> format, const Args&... args) {
  return vformat_string(format.get(), std::make_format_args(args...));
}

// Concatenates `parts`, with `separator` between them.
std::string join_strings(const auto& parts, std::string_view separator) {
  std::string text;
  std::string_view next_separator;
  for (const auto& part : parts) {
    text += format_string("{}{}", next_separator, part);
    next_separator = separator;
  }
  return text;
}

}  // namespace mcsidecar
