// Non-blocking DNS queries through c-ares. Each query reads /etc/resolv.conf again, applies its
// search domains, and times out after 3 s for each server that does not reply.
#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proxy/base/address.h"
#include "proxy/io/asio.h"

#include <boost/asio/ip/address.hpp>

namespace mcsidecar {

// Owns a query in progress. Destroying it cancels the query, and the handler is then not called.
using QueryHandle = std::shared_ptr<void>;

// At least one record, or an error message.
template <typename Record>
using QueryResult = std::expected<std::vector<Record>, std::string>;

// Called at most once, and never from inside the call that starts the query.
template <typename Record>
using ResultHandler = std::function<void(QueryResult<Record>)>;

struct DnsResolver {
  // Checks /etc/hosts first. The result is sorted, with IPv4 before IPv6.
  QueryHandle resolve_host(const std::string& host, ResultHandler<asio::ip::address> handler) const;
  // The target and port of each SRV record of `name`.
  QueryHandle resolve_srv(const std::string& name, ResultHandler<Address> handler) const;

  Executor executor;
  std::vector<Address> servers;  // Empty means those in /etc/resolv.conf.
};

}  // namespace mcsidecar
