// Resolves node addresses to endpoints without blocking the worker. A host name's latest successful
// result is returned immediately, and is refreshed periodically and on each connection attempt.
#pragma once

#include <list>
#include <map>

#include "proxy/base/time.h"
#include "proxy/io/dns_resolver.h"

namespace mcsidecar {

class DnsCache {
 public:
  using Handler = ResultHandler<Endpoint>;
  struct Callbacks {
    // If this returns false, the entry is removed instead of refreshed.
    std::function<bool(const Address&)> is_in_use;
    // The host name no longer resolves to one of its previous IP addresses.
    std::function<void(const Address&)> on_ip_removed;
  };

  DnsCache(const Executor& executor, Callbacks callbacks)
      : resolver_{executor}, callbacks_(std::move(callbacks)) {}

  void configure(const std::vector<Address>& servers, Duration refresh_interval);
  // Calls `handler` exactly once, and never from inside this call.
  void resolve(const Address& address, Handler handler);
  // Fails every waiting handler and removes every entry.
  void cancel();

 private:
  struct Entry {
    Address address;
    asio::steady_timer refresh_timer;
    std::vector<Endpoint> endpoints;
    std::list<Handler> waiters;  // Only while `endpoints` is empty.
    QueryHandle query;
    Instant last_result_time;
  };

  void start_query(Entry& entry);
  void on_query_result(Entry& entry, const QueryResult<asio::ip::address>& ips);
  void schedule_refresh(Entry& entry, Duration delay);
  void complete_waiters(Entry& entry, const QueryResult<Endpoint>& result) const;

  DnsResolver resolver_;
  Callbacks callbacks_;
  Duration refresh_interval_{};
  std::map<std::string, Entry> entries_;  // By Address::text().
};

// `interval` plus or minus up to 20%, so that sidecars that started together do not query together.
Duration add_jitter(Duration interval);

}  // namespace mcsidecar
