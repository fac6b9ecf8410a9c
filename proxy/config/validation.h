// The rules that relate the values of several settings. They depend only on a Config, so they apply
// both to a file as loaded and, at a reload, to the effective configuration, in which the settings
// that need a restart keep their running values. The section readers check single settings.
#pragma once

#include <expected>
#include <string>
#include <variant>
#include <vector>

#include "proxy/config/config.h"

namespace mcsidecar {

// Map keys and list indexes from the root of the file, such as {"routes", 0, "copies"}.
using SettingPath = std::vector<std::variant<std::string, size_t>>;

struct ConfigViolation {
  SettingPath path;  // The setting to report the error at.
  std::string message;
};

// `config` may be incomplete after a read error. A rule is then skipped if its inputs are missing.
std::expected<void, std::vector<ConfigViolation>> validate_config(const Config& config);

// Such as "routes[0].copies: message".
std::string format_violation(const ConfigViolation& violation);

}  // namespace mcsidecar
