#include "proxy/io/dns_cache.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <random>

namespace mcsidecar {

namespace {

// Limits the DNS load from a node that is down, which gets five connection attempts a second.
constexpr Duration kMinResolveInterval = 500ms;
constexpr size_t kMaxWaiters = 8;

}  // namespace

Duration add_jitter(Duration interval) {
  std::random_device device;
  const Duration::rep max_jitter = interval.count() / 5;
  return interval + Duration(std::uniform_int_distribution(-max_jitter, max_jitter)(device));
}

void DnsCache::configure(const std::vector<Address>& servers, Duration refresh_interval) {
  if (servers == resolver_.servers && refresh_interval == refresh_interval_) return;
  resolver_.servers = servers;
  refresh_interval_ = refresh_interval;
  for (auto& [key, entry] : entries_) start_query(entry);
}

void DnsCache::resolve(const Address& address, Handler handler) {
  error_code parse_error;
  const auto ip = asio::ip::make_address(address.host, parse_error);
  std::vector<Endpoint> endpoints;
  if (address.is_unix()) {
    endpoints = {asio::local::stream_protocol::endpoint(address.path)};
  } else if (!parse_error) {
    endpoints = {asio::ip::tcp::endpoint(ip, address.port)};
  } else {
    Entry& entry =
        entries_.try_emplace(address.text(), Entry{address, asio::steady_timer(resolver_.executor)})
            .first->second;
    // The earlier waiters belong to connection attempts that have timed out, or soon will.
    if (entry.waiters.size() == kMaxWaiters) {
      complete_waiters(entry, std::unexpected("its name has not resolved yet"));
    }
    if (!entry.query) {
      schedule_refresh(
          entry, entry.last_result_time + kMinResolveInterval - std::chrono::steady_clock::now());
    }
    if (entry.endpoints.empty()) return entry.waiters.push_back(std::move(handler));
    endpoints = entry.endpoints;
  }
  asio::post(resolver_.executor, std::bind_front(std::move(handler), std::move(endpoints)));
}

void DnsCache::cancel() {
  for (auto& [key, entry] : entries_) {
    complete_waiters(entry, std::unexpected("the sidecar is stopping"));
  }
  entries_.clear();
}

void DnsCache::start_query(Entry& entry) {
  entry.refresh_timer.cancel();
  entry.query = resolver_.resolve_host(
      entry.address.host, std::bind_front(&DnsCache::on_query_result, this, std::ref(entry)));
}

void DnsCache::on_query_result(Entry& entry, const QueryResult<asio::ip::address>& ips) {
  entry.query.reset();
  entry.last_result_time = std::chrono::steady_clock::now();
  schedule_refresh(entry, add_jitter(refresh_interval_));
  if (!ips) {
    return complete_waiters(entry, std::unexpected("its name does not resolve: " + ips.error()));
  }

  const std::vector<Endpoint> previous_endpoints = std::exchange(entry.endpoints, {});
  for (const auto& ip : *ips) {
    entry.endpoints.emplace_back(asio::ip::tcp::endpoint(ip, entry.address.port));
  }
  complete_waiters(entry, entry.endpoints);
  const auto is_removed = [&](const Endpoint& endpoint) {
    return std::ranges::count(entry.endpoints, endpoint) == 0;
  };
  if (std::ranges::any_of(previous_endpoints, is_removed)) callbacks_.on_ip_removed(entry.address);
}

void DnsCache::schedule_refresh(Entry& entry, Duration delay) {
  entry.refresh_timer.expires_after(delay);
  entry.refresh_timer.async_wait([this, key = entry.address.text()](error_code cancelled) {
    const auto found = cancelled ? entries_.end() : entries_.find(key);
    if (found == entries_.end()) return;
    if (callbacks_.is_in_use(found->second.address)) return start_query(found->second);
    complete_waiters(found->second, std::unexpected("the node was removed from the configuration"));
    entries_.erase(found);
  });
}

void DnsCache::complete_waiters(Entry& entry, const QueryResult<Endpoint>& result) const {
  for (Handler& handler : std::exchange(entry.waiters, {})) {
    asio::post(resolver_.executor, std::bind_front(std::move(handler), result));
  }
}

}  // namespace mcsidecar
