#include "proxy/server/elasticache_discovery.h"

#include <boost/asio/ip/tcp.hpp>

#include "proxy/base/string_util.h"
#include "proxy/config/scalars.h"
#include "proxy/tls/stream.h"

namespace mcsidecar {

namespace {

constexpr Duration kQueryTimeout = 5s;
constexpr size_t kMaxReplySize = size_t{1} << 20;
constexpr std::string_view kConfigCommand = "config get cluster\r\n";
// For engine versions before 1.4.14, which reply to kConfigCommand with ERROR.
constexpr std::string_view kLegacyConfigCommand = "get AmazonElastiCache:cluster\r\n";

// `reply` has a header line, a version line, a line of "host|ip|port" entries, and END.
QueryResult<NodeOptions> parse_cluster_reply(std::string_view reply, bool uses_ips) {
  const std::string_view header = take_line(reply);
  if (!(header.starts_with("CONFIG ") || header.starts_with("VALUE ")) ||
      !parse_number<uint64_t>(take_line(reply))) {
    return std::unexpected("unexpected reply " + quote_value(header));
  }
  std::vector<NodeOptions> nodes;
  std::string_view entries = take_line(reply);
  for (std::string_view entry; !(entry = take_token(entries)).empty();) {
    const std::string host(take_field(entry, '|'));
    const std::string ip(take_field(entry, '|'));
    const auto port = parse_number<uint16_t>(entry).value_or(0);
    try {
      const Address by_name = parse_address(Address{host, port}.text());
      const Address address =
          uses_ips && !ip.empty() ? parse_address(Address{ip, port}.text()) : by_name;
      if (by_name.is_unix() || address.is_unix()) return std::unexpected("it listed a Unix socket");
      nodes.push_back({.address = address, .name = address == by_name ? "" : by_name.text()});
    } catch (const ConfigError& error) {
      return std::unexpected(error.what());
    }
  }
  if (nodes.empty()) return std::unexpected("it listed no nodes");
  return nodes;
}

class ElasticacheQuery : public std::enable_shared_from_this<ElasticacheQuery> {
 public:
  ElasticacheQuery(const Executor& executor, Address endpoint, const PoolOptions& pool,
                   ResultHandler<NodeOptions> handler)
      : endpoint_(std::move(endpoint)),
        tls_(pool.security.tls),
        // TLS verifies the host name, and the compatible placement modes hash it.
        uses_ips_(!tls_ && pool.placement.mode == PlacementMode::Native),
        handler_(std::move(handler)),
        socket_(executor),
        timeout_timer_(executor, kQueryTimeout) {}

  void start(const DnsResolver& resolver) {
    timeout_timer_.async_wait(
        make_completion([this](error_code) { fail("it did not answer in time"); }));
    error_code parse_error;
    const auto ip = asio::ip::make_address(endpoint_.host, parse_error);
    if (!parse_error) return connect_to_first({ip});
    dns_query_ = resolver.resolve_host(endpoint_.host, [this](const auto& ips) {
      ips ? connect_to_first(*ips) : fail(ips.error());
    });
  }

 private:
  using State = TlsStream::State;

  // The returned handler calls `action` only if the query still exists and has not finished.
  std::function<void(error_code)> make_completion(std::function<void(error_code)> action) {
    return [weak = weak_from_this(), action = std::move(action)](error_code error) {
      if (const auto self = weak.lock(); self && self->handler_) action(error);
    };
  }

  void connect_to_first(std::vector<asio::ip::address> ips) {
    const asio::ip::tcp::endpoint endpoint(ips.front(), endpoint_.port);
    ips.erase(ips.begin());
    error_code ignored;
    socket_.close(ignored);
    socket_.async_connect(endpoint, make_completion([this, ips](error_code error) {
                            if (!error) return on_connected();
                            ips.empty() ? fail(error.message()) : connect_to_first(ips);
                          }));
  }

  void on_connected() {
    if (tls_) {
      stream_.emplace(*tls_->context, socket_.native_handle(),
                      tls_->get_server_name(endpoint_.host));
    }
    send_command(kConfigCommand);
  }

  // `command` is short enough to be sent in one write.
  void send_command(std::string_view command) {
    const State state = stream_ ? stream_->do_handshake() : State::Ready;
    if (state != State::Ready)
      return wait_for_socket(state, [this, command] { send_command(command); });
    if (stream_) {
      MemoryPool memory(SIZE_MAX);
      WriteBuffer output(memory);
      output.print(command);
      stream_->write(output);
    } else {
      ::send(socket_.native_handle(), command.data(), command.size(), MSG_NOSIGNAL);
    }
    sent_command_ = command;
    reply_.clear();
    read_reply();
  }

  void read_reply() {
    State state = State::Ready;
    while (state == State::Ready && reply_.size() <= kMaxReplySize) state = read_some();
    const bool is_error = reply_.ends_with("\r\n") && reply_.find('\n') + 1 == reply_.size() &&
                          !reply_.starts_with("CONFIG ") && !reply_.starts_with("VALUE ");
    if (is_error && sent_command_ == kConfigCommand) return send_command(kLegacyConfigCommand);
    if (reply_.size() > kMaxReplySize) return fail("its reply is larger than 1MiB");
    if (!is_error && !reply_.ends_with("\nEND\r\n"))
      return wait_for_socket(state, [this] { read_reply(); });
    finish(parse_cluster_reply(reply_, uses_ips_));
  }

  State read_some() {
    std::array<char, 4096> buffer{};
    if (stream_) {
      reply_.append(buffer.data(), stream_->read(buffer));
      return stream_->read_state();
    }
    const ssize_t size =
        ::recv(socket_.native_handle(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN ? State::WantsRead : State::Closed;
    reply_.append(buffer.data(), static_cast<size_t>(size));
    return State::Ready;
  }

  void wait_for_socket(State state, const std::function<void()>& on_ready) {
    if (state == State::Closed) {
      const std::optional<std::string> tls_error = stream_ ? stream_->error() : std::nullopt;
      return fail(tls_error.value_or("it closed the connection"));
    }
    socket_.async_wait(state == State::WantsWrite ? Socket::wait_write : Socket::wait_read,
                       make_completion([on_ready](error_code) { on_ready(); }));
  }

  void fail(std::string message) { finish(std::unexpected(std::move(message))); }

  void finish(QueryResult<NodeOptions> result) {
    const auto self = shared_from_this();  // The handler may destroy the QueryHandle.
    if (handler_) std::exchange(handler_, {})(std::move(result));
  }

  Address endpoint_;
  std::optional<TlsConfig> tls_;
  bool uses_ips_;
  ResultHandler<NodeOptions> handler_;
  Socket socket_;
  asio::steady_timer timeout_timer_;
  QueryHandle dns_query_;
  std::optional<TlsStream> stream_;
  std::string_view sent_command_;
  std::string reply_;
};

}  // namespace

QueryHandle query_elasticache_nodes(const DnsResolver& resolver, const Address& endpoint,
                                    const PoolOptions& pool, ResultHandler<NodeOptions> handler) {
  const auto query =
      std::make_shared<ElasticacheQuery>(resolver.executor, endpoint, pool, std::move(handler));
  query->start(resolver);
  return query;
}

}  // namespace mcsidecar
