#include "proxy/io/dns_resolver.h"

#include <ares.h>
#include <arpa/nameser.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <map>

#include "proxy/base/time.h"

namespace mcsidecar {

namespace {

// One query. It has its own c-ares channel, so that it can be cancelled independently.
class DnsQuery : public std::enable_shared_from_this<DnsQuery> {
 public:
  explicit DnsQuery(const Executor& executor) : executor_(executor), timer_(executor) {}
  ~DnsQuery() {
    if (channel_ != nullptr) ares_destroy(channel_);
  }
  DnsQuery(const DnsQuery&) = delete;
  DnsQuery& operator=(const DnsQuery&) = delete;

  // The c-ares callback that `send_query` registers must store the records and call finish().
  void start(const std::vector<Address>& servers,
             const std::function<void(ares_channel)>& send_query) {
    const int status = open_channel(servers);
    if (status != ARES_SUCCESS) return finish(status);
    send_query(channel_);
    wait_for_events();
  }

  void finish(int status) {
    if (status == ARES_EDESTRUCTION) return;
    asio::post(executor_, [weak = weak_from_this(), status] {
      const auto self = weak.lock();
      if (self) self->on_complete(*self, status);
    });
  }

  std::vector<asio::ip::address> ips;
  std::vector<Address> services;
  std::function<void(DnsQuery&, int status)> on_complete;

 private:
  using Descriptor = asio::posix::stream_descriptor;
  struct SocketRegistration {
    Descriptor descriptor;
    // Index 0 is for readability and index 1 for writability.
    std::array<bool, 2> is_requested{};
    std::array<bool, 2> is_waiting{};
  };

  int open_channel(const std::vector<Address>& servers) {
    std::string lookup_order = "fb";  // The hosts file, then DNS.
    ares_options options{};
    options.timeout = 1000;
    options.tries = 2;
    options.lookups = lookup_order.data();
    options.sock_state_cb_data = this;
    options.sock_state_cb = [](void* self, ares_socket_t socket, int is_read_requested,
                               int is_write_requested) {
      static_cast<DnsQuery*>(self)->update_registration(socket, is_read_requested != 0,
                                                        is_write_requested != 0);
    };
    const int status = ares_init_options(
        &channel_, &options,
        ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS || servers.empty()) return status;
    std::string server_list;
    for (const Address& server : servers)
      server_list += (server_list.empty() ? "" : ",") + server.text();
    return ares_set_servers_ports_csv(channel_, server_list.c_str());
  }

  void update_registration(int socket, bool is_read_requested, bool is_write_requested) {
    auto entry = sockets_.find(socket);
    if (is_read_requested || is_write_requested) {
      if (entry == sockets_.end())
        entry = sockets_.emplace(socket, SocketRegistration{Descriptor(executor_)}).first;
      // If assign() fails, async_wait() fails too, and the query times out.
      error_code ignored;
      entry->second.descriptor.assign(socket, ignored);
      entry->second.is_requested = {is_read_requested, is_write_requested};
    } else if (entry != sockets_.end()) {
      entry->second.descriptor.release();  // c-ares closes it.
      sockets_.erase(entry);
    }
  }

  void wait_for_events() {
    for (auto& [socket, registration] : sockets_) {
      for (const bool is_write : {false, true}) {
        if (!registration.is_requested[is_write] ||
            std::exchange(registration.is_waiting[is_write], true))
          continue;
        registration.descriptor.async_wait(
            is_write ? Descriptor::wait_write : Descriptor::wait_read,
            make_event_handler(socket, is_write));
      }
    }
    timeval timeout{};
    if (ares_timeout(channel_, nullptr, &timeout) == nullptr) return;
    timer_.expires_after(timeout.tv_sec * 1s + timeout.tv_usec * 1us);
    timer_.async_wait(make_event_handler(ARES_SOCKET_BAD, false));
  }

  std::function<void(error_code)> make_event_handler(int socket, bool is_write) {
    return [weak = weak_from_this(), socket, is_write](error_code error) {
      const auto self = weak.lock();
      if (!self || error) return;
      const auto entry = self->sockets_.find(socket);
      if (entry != self->sockets_.end()) entry->second.is_waiting[is_write] = false;
      ares_process_fd(self->channel_, is_write ? ARES_SOCKET_BAD : socket,
                      is_write ? socket : ARES_SOCKET_BAD);
      self->wait_for_events();
    };
  }

  Executor executor_;
  asio::steady_timer timer_;
  std::map<int, SocketRegistration> sockets_;
  ares_channel channel_ = nullptr;
};

void on_host_reply(void* argument, int status, int /*timeouts*/, ares_addrinfo* reply) {
  DnsQuery& query = *static_cast<DnsQuery*>(argument);
  if (reply != nullptr) {
    for (const ares_addrinfo_node* node = reply->nodes; node != nullptr; node = node->ai_next) {
      asio::ip::tcp::endpoint endpoint;
      std::memcpy(endpoint.data(), node->ai_addr, node->ai_addrlen);
      query.ips.push_back(endpoint.address());
    }
    ares_freeaddrinfo(reply);
  }
  std::sort(query.ips.begin(), query.ips.end());
  query.ips.erase(std::unique(query.ips.begin(), query.ips.end()), query.ips.end());
  query.finish(status);
}

void on_srv_reply(void* argument, int status, int /*timeouts*/, unsigned char* reply, int size) {
  DnsQuery& query = *static_cast<DnsQuery*>(argument);
  ares_srv_reply* records = nullptr;
  if (status == ARES_SUCCESS) status = ares_parse_srv_reply(reply, size, &records);
  for (const ares_srv_reply* record = records; record != nullptr; record = record->next) {
    // A target of "." means that the service is unavailable (RFC 2782).
    if (*record->host != '\0') query.services.push_back({record->host, record->port});
  }
  ares_free_data(records);
  query.finish(status);
}

template <typename T>
std::shared_ptr<DnsQuery> make_query(const Executor& executor, std::vector<T> DnsQuery::* records,
                                     ResultHandler<T> handler) {
  auto query = std::make_shared<DnsQuery>(executor);
  query->on_complete = [records, handler = std::move(handler)](DnsQuery& finished, int status) {
    if (!(finished.*records).empty()) return handler(finished.*records);
    handler(std::unexpected(ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status)));
  };
  return query;
}

}  // namespace

QueryHandle DnsResolver::resolve_host(const std::string& host,
                                      ResultHandler<asio::ip::address> handler) const {
  const auto query = make_query(executor, &DnsQuery::ips, std::move(handler));
  query->start(servers, [&](ares_channel channel) {
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    ares_getaddrinfo(channel, host.c_str(), nullptr, &hints, on_host_reply, query.get());
  });
  return query;
}

QueryHandle DnsResolver::resolve_srv(const std::string& name,
                                     ResultHandler<Address> handler) const {
  const auto query = make_query(executor, &DnsQuery::services, std::move(handler));
  query->start(servers, [&](ares_channel channel) {
    ares_search(channel, name.c_str(), ns_c_in, ns_t_srv, on_srv_reply, query.get());
  });
  return query;
}

}  // namespace mcsidecar
