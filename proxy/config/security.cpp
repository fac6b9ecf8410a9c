// Reads the `tls` and `auth` sections of the listeners and of a pool.
#include "proxy/base/format.h"
#include "proxy/config/sections.h"
#include "proxy/tls/context.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxUsers = 16;

const std::string& read_pem_file(const ConfigNode& path) {
  const std::string& text = path.read_file();
  if (text.empty()) throw ConfigError("the file is empty");
  return text;
}

Secret read_password(const ConfigNode& path) {
  std::string_view text = path.read_file();
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (text.empty() || text.size() > kMaxPasswordSize ||
      text.find_first_of(std::string_view("\r\n\0", 3)) != std::string_view::npos) {
    throw ConfigError(
        format_string("the file must hold one line of 1 to {} bytes", kMaxPasswordSize));
  }
  return Secret(std::string(text));
}

std::vector<Setting> make_credential_settings(Credentials& credentials) {
  return {
      {"username",
       [&](const ConfigNode& value) {
         credentials.username = value.as_name();
         if (credentials.username.contains(' ')) throw ConfigError("cannot contain a space");
       },
       kRequired},
      {"password_file",
       [&](const ConfigNode& value) { credentials.password = read_password(value); }, kRequired},
  };
}

// Reads `role_settings`, then the settings that both roles have. Returns false after an error.
bool read_tls_settings(const ConfigNode& section, TlsContext::Role role,
                       std::vector<Setting> role_settings, TlsSettings& tls) {
  const bool needs_identity = role == TlsContext::Role::Server ||
                              section.find("certificate_file") || section.find("key_file");
  std::vector<Setting> settings = std::move(role_settings);
  settings.push_back(
      {"ca_file", [&](const ConfigNode& value) { tls.authorities = read_pem_file(value); }});
  settings.push_back({"certificate_file",
                      [&](const ConfigNode& value) { tls.certificate = read_pem_file(value); },
                      needs_identity});
  settings.push_back({"key_file",
                      [&](const ConfigNode& value) { tls.key = Secret(read_pem_file(value)); },
                      needs_identity});
  return section.try_read([&](const ConfigNode& value) { value.read_settings(settings); });
}

void create_tls_context(const ConfigNode& section, TlsContext::Role role, TlsConfig& tls) {
  try {
    tls.context = std::make_shared<TlsContext>(role, tls.settings);
  } catch (const std::invalid_argument& error) {
    section.report_error(error.what());
  }
}

}  // namespace

std::optional<TlsConfig> read_node_tls(const ConfigNode& section,
                                       std::span<const PoolOptions> earlier_pools) {
  constexpr auto kRole = TlsContext::Role::Client;
  if (section.is_off()) return std::nullopt;
  TlsConfig tls;
  const std::vector<Setting> settings{
      {"server_name", [&](const ConfigNode& value) { tls.settings.server_name = value.as_name(); }},
      {"verify",
       [&](const ConfigNode& value) { tls.settings.verify = parse_boolean(value.as_text()); }},
  };
  if (section.is_map() && !read_tls_settings(section, kRole, settings, tls.settings)) return tls;
  // A context that loads the system's certificate authorities takes tens of milliseconds to create.
  for (const PoolOptions& pool : earlier_pools) {
    if (pool.security.tls == tls) return pool.security.tls;
  }
  create_tls_context(section, kRole, tls);
  return tls;
}

void read_node_auth(const ConfigNode& section, NodeSecurityOptions& security) {
  std::vector<Setting> settings = make_credential_settings(security.login.emplace());
  settings.push_back({"method", [&](const ConfigNode& value) {
                        security.method = value.as_choice<AuthMethod>(
                            {{"ascii", AuthMethod::Ascii}, {"sasl", AuthMethod::Sasl}});
                      }});
  section.read_settings(settings);
}

void read_listener_tls(const ConfigNode& section, Config& config) {
  constexpr auto kRole = TlsContext::Role::Server;
  const auto read_exceptions = [&](const ConfigNode& list) {
    list.for_each_item(config.listen.size() + 1, [&](const ConfigNode& item) {
      Address& address = config.without_tls.emplace_back();
      address = parse_address(item.as_text());
    });
  };
  TlsConfig& tls = config.tls.emplace();
  if (read_tls_settings(section, kRole, {{"except", read_exceptions}}, tls.settings)) {
    create_tls_context(section, kRole, tls);
  }
}

void read_users(const ConfigNode& section, std::vector<Credentials>& users) {
  section.for_each_required_item("username", kMaxUsers, [&](const ConfigNode& item) {
    item.read_settings(make_credential_settings(users.emplace_back()));
  });
}

}  // namespace mcsidecar
