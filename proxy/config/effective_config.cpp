#include "proxy/config/effective_config.h"

#include <algorithm>
#include <utility>

#include "proxy/base/format.h"
#include "proxy/config/local_address.h"
#include "proxy/config/validation.h"

namespace mcsidecar {
namespace {

// `tls.except` for the listeners that stay open. One that `loaded` omits keeps its exception.
std::vector<Address> get_effective_tls_exceptions(const Config& running, const Config& loaded) {
  std::vector<Address> exceptions;
  for (const Address& listener : running.listen) {
    const Config& source = std::ranges::contains(loaded.listen, listener) ? loaded : running;
    if (std::ranges::contains(source.without_tls, listener)) exceptions.push_back(listener);
  }
  return exceptions;
}

}  // namespace

std::expected<EffectiveConfig, ErrorLines> make_effective_config(const Config& running,
                                                                 Config loaded) {
  std::vector<std::string> needs_restart;
  const auto keep_running_value = [&](const char* name, auto setting) {
    if (std::exchange(loaded.*setting, running.*setting) != running.*setting) {
      needs_restart.emplace_back(name);
    }
  };
  loaded.without_tls = get_effective_tls_exceptions(running, loaded);
  keep_running_value("listen", &Config::listen);
  keep_running_value("admin", &Config::admin);
  keep_running_value("workers", &Config::workers);

  ErrorLines errors;
  if (const auto validation = validate_config(loaded); !validation) {
    for (const ConfigViolation& violation : validation.error()) {
      errors.push_back(format_string("{} (the change to {} takes effect only at a restart)",
                                     format_violation(violation),
                                     join_strings(needs_restart, ", ")));
    }
  }
  if (const auto check = check_for_proxy_loop(loaded); !check) errors.push_back(check.error());
  if (!errors.empty()) return std::unexpected(std::move(errors));
  return EffectiveConfig{std::move(loaded), std::move(needs_restart)};
}

}  // namespace mcsidecar
