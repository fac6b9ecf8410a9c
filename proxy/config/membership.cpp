// Reads the settings that determine a pool's nodes: `discover`, `handover` and `dns_servers`.
#include "proxy/base/format.h"
#include "proxy/config/sections.h"

namespace mcsidecar {
namespace {

using Method = DiscoverOptions::Method;

constexpr size_t kMaxDnsServers = 8;

Address read_discovery_source(const ConfigNode& value, Method method) {
  if (method != Method::Srv) {
    Address source = parse_address(value.as_text());
    if (source.is_unix()) throw ConfigError("needs HOST:PORT");
    return source;
  }
  try {
    const Address source = parse_address(value.as_text() + ":1");
    if (!source.is_unix() && !is_ip(source.host)) return {.host = source.host};
  } catch (const ConfigError&) {  // NOLINT(bugprone-empty-catch): replaced by the error below.
  }
  throw ConfigError(format_string("{} is not a DNS name, such as _memcache._tcp.memcached",
                                  quote_value(value.as_text())));
}

}  // namespace

void read_discover(const ConfigNode& section, PoolOptions& pool) {
  DiscoverOptions& options = pool.discover.emplace();
  if (pool.handover) pool.handover->keep_record = true;
  size_t source_count = 0;
  const auto make_source_reader = [&](Method method) {
    return [&, method](const ConfigNode& value) {
      if (++source_count > 1)
        throw ConfigError("only one of srv, dns and elasticache can be given");
      options.method = method;
      options.source = read_discovery_source(value, method);
    };
  };
  section.read_settings({
      {"srv", make_source_reader(Method::Srv)},
      {"dns", make_source_reader(Method::Dns)},
      {"elasticache", make_source_reader(Method::Elasticache)},
      {"interval",
       [&](const ConfigNode& value) {
         options.interval = parse_duration(value.as_text(), 10ms, 1h);
       }},
      {"forget_after",
       [&](const ConfigNode& value) {
         options.forget_after = parse_duration(value.as_text(), 0s, 24h);
       }},
  });
  if (source_count == 0) throw ConfigError("needs one of srv, dns and elasticache");
}

void read_handover(const ConfigNode& section, PoolOptions& pool) {
  if (section.is_off()) pool.handover.reset();
  if (!section.is_map()) return;
  HandoverOptions& options = pool.handover ? *pool.handover : pool.handover.emplace();
  section.read_settings({
      {"lead",
       [&](const ConfigNode& value) { options.lead = parse_duration(value.as_text(), 0s, 1h); }},
      {"window",
       [&](const ConfigNode& value) { options.window = parse_duration(value.as_text(), 0s, 24h); }},
      {"pause",
       [&](const ConfigNode& value) { options.pause = parse_duration(value.as_text(), 0s, 10s); }},
      {"keep_record",
       [&](const ConfigNode& value) { options.keep_record = parse_boolean(value.as_text()); }},
  });
}

void read_dns_servers(const ConfigNode& section, std::vector<Address>& servers) {
  section.for_each_item(kMaxDnsServers, [&](const ConfigNode& item) {
    constexpr uint16_t kDnsPort = 53;
    const std::string& text = item.as_text();
    servers.push_back(is_ip(text) ? Address{text, kDnsPort} : parse_address(text));
    if (!is_ip(servers.back().host)) throw ConfigError("a DNS server needs an IP address");
  });
}

}  // namespace mcsidecar
