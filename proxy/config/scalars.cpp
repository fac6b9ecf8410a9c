#include "proxy/config/scalars.h"

#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include "proxy/base/format.h"
#include "proxy/base/string_util.h"

namespace mcsidecar {
namespace {

struct Unit {
  std::string_view name;
  uint64_t scale;
};

// format_quantity() uses the last unit in each table that divides the amount.
constexpr auto kTimeUnits = std::to_array<Unit>({{"us", 1'000},
                                                 {"ms", 1'000'000},
                                                 {"s", 1'000'000'000},
                                                 {"m", 60'000'000'000},
                                                 {"h", 3'600'000'000'000},
                                                 {"d", 86'400'000'000'000}});
constexpr auto kSizeUnits = std::to_array<Unit>({{"B", 1},
                                                 {"kB", 1'000},
                                                 {"MB", 1'000'000},
                                                 {"GB", 1'000'000'000},
                                                 {"KiB", 1U << 10},
                                                 {"MiB", 1U << 20},
                                                 {"GiB", 1U << 30}});
constexpr uint64_t kPartsPerMillion = 1'000'000;
constexpr auto kPercentUnits = std::to_array<Unit>({{"%", kPartsPerMillion / 100}});

std::string format_quantity(uint64_t amount, std::span<const Unit> units) {
  Unit best_unit = units.front();
  for (const Unit& unit : units) {
    if (amount >= unit.scale && amount % unit.scale == 0) best_unit = unit;
  }
  return format_string("{}{}", amount / best_unit.scale, best_unit.name);
}

uint64_t parse_quantity(std::string_view text, std::span<const Unit> units,
                        std::string_view example, uint64_t min, uint64_t max) {
  double number = 0;
  const auto [rest, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc{} || !std::isfinite(number)) {
    throw ConfigError(format_string("{} is not an amount such as {}", quote_value(text), example));
  }
  std::string_view name(rest, text.end());
  if (name.starts_with(' ')) name.remove_prefix(1);
  if (name.empty())
    throw ConfigError(format_string("{} needs a unit, as in {}", quote_value(text), example));

  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (unit == units.end()) {
    std::vector<std::string_view> names;
    for (const Unit& known_unit : units) names.push_back(known_unit.name);
    throw ConfigError(
        format_string("unknown unit in {}; use {}", quote_value(text), join_strings(names, ", ")));
  }
  const double amount = std::round(number * static_cast<double>(unit->scale));
  if (amount < static_cast<double>(min) || amount > static_cast<double>(max)) {
    throw ConfigError(format_string("{} is out of range; use {} to {}", quote_value(text),
                                    format_quantity(min, units), format_quantity(max, units)));
  }
  return static_cast<uint64_t>(amount);
}

bool is_valid_host(const std::string& host) {
  if (host.find_first_not_of("0123456789.") == std::string::npos) {
    return is_ipv4(host);
  }
  return host.size() <= 254 && std::ranges::all_of(host, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
         });
}

Address parse_socket_path(std::string_view path) {
  constexpr size_t kMaxPathSize = sizeof(sockaddr_un::sun_path) - 1;
  if (path.empty() || path.size() > kMaxPathSize || path.contains('\0')) {
    throw ConfigError(format_string("a Unix socket needs a path of 1 to {} bytes", kMaxPathSize));
  }
  return {.path = std::string(path)};
}

}  // namespace

uint64_t parse_integer(std::string_view text, uint64_t min, uint64_t max) {
  const auto number = parse_number<uint64_t>(text);
  if (!number || *number < min || *number > max) {
    throw ConfigError(
        format_string("{} is not a whole number from {} to {}", quote_value(text), min, max));
  }
  return *number;
}

bool parse_boolean(std::string_view text) {
  const std::string word = to_lower_case(text);
  if (word == "true" || word == "on" || word == "yes") return true;
  if (word == "false" || word == "off" || word == "no") return false;
  throw ConfigError(format_string("{} is neither on (true) nor off (false)", quote_value(text)));
}

Duration parse_duration(std::string_view text, Duration min, Duration max) {
  return Duration(parse_quantity(text, kTimeUnits, "200ms or 30s", min.count(), max.count()));
}

std::chrono::seconds parse_seconds(std::string_view text, Duration min, Duration max) {
  const Duration duration = parse_duration(text, min, max);
  if (duration % 1s != 0s) {
    throw ConfigError(format_string(
        "{} is not whole seconds, which is the resolution of memcached's TTLs", quote_value(text)));
  }
  return std::chrono::duration_cast<std::chrono::seconds>(duration);
}

uint64_t parse_size(std::string_view text, uint64_t min, uint64_t max) {
  return parse_quantity(text, kSizeUnits, "64MiB", min, max);
}

double parse_percentage(std::string_view text) {
  return static_cast<double>(parse_quantity(text, kPercentUnits, "10%", 0, kPartsPerMillion)) /
         kPartsPerMillion;
}

Address parse_address(std::string_view text) {
  constexpr std::string_view kUnix = "unix:";
  if (text.starts_with(kUnix)) return parse_socket_path(text.substr(kUnix.size()));
  if (text.contains('@')) {
    throw ConfigError("an address cannot contain a username or password; use the auth setting");
  }

  const size_t colon = text.rfind(':');
  std::string host(text.substr(0, colon));
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  const bool is_valid =
      is_bracketed ? is_ipv6(host.substr(0, host.find('%'))) : is_valid_host(host);
  if (colon == std::string_view::npos || !is_valid) {
    throw ConfigError(format_string("{} is not an address; use HOST:PORT, [IPV6]:PORT or unix:PATH",
                                    quote_value(text)));
  }
  try {
    return {host, static_cast<uint16_t>(parse_integer(text.substr(colon + 1), 1, UINT16_MAX))};
  } catch (const ConfigError& error) {
    throw ConfigError(format_string("bad port in {}: {}", quote_value(text), error.what()));
  }
}

std::string quote_value(std::string_view text) {
  constexpr size_t kMaxQuotedSize = 120;
  return format_string("{:?}{}", text.substr(0, kMaxQuotedSize),
                       text.size() > kMaxQuotedSize ? "..." : "");
}

}  // namespace mcsidecar
