// Parses scalar values. Each parse function throws ConfigError, with a message for the user.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "proxy/base/address.h"
#include "proxy/base/time.h"

namespace mcsidecar {

class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Always decimal: "010" is ten.
uint64_t parse_integer(std::string_view text, uint64_t min, uint64_t max);
bool parse_boolean(std::string_view text);

// These require a unit and may have a fraction: "1.5s", "64MiB", "2.5%".
Duration parse_duration(std::string_view text, Duration min, Duration max);
std::chrono::seconds parse_seconds(std::string_view text, Duration min, Duration max);
uint64_t parse_size(std::string_view text, uint64_t min, uint64_t max);
double parse_percentage(std::string_view text);  // As a fraction, from 0 to 1.

// "host:port", "[::1]:port" or "unix:/path".
Address parse_address(std::string_view text);

// Formats `text` for an error message: quoted, escaped, and truncated to 120 bytes.
std::string quote_value(std::string_view text);

}  // namespace mcsidecar
