#include "proxy/upstream/node_handshake.h"

#include "proxy/protocol/stats_lines.h"
#include "routing/awaitables.h"

namespace mcsidecar {

namespace {

// A node that requires no password is used without one, so passwords can be enabled node by node.
Task<> authenticate(NodeConnection& connection, const Credentials& credentials) {
  const bool is_binary = connection.security()->is_binary();
  if (!is_binary) {
    // A node that requires no password would execute an ASCII login as a set of the password.
    InternalCall probe({.op = Op::Stats}, "");
    co_await submit_async(connection, probe);
    if (!connection.is_open() || probe.reply().error_kind != ErrorKind::Unauthenticated) co_return;
  }
  InternalCall login(connection.make_login_request(credentials), "");
  co_await submit_async(connection, login);
  const bool lacks_sasl = is_binary && login.reply().error_kind == ErrorKind::UnknownCommand;
  if (login.reply().ok() || lacks_sasl) co_return;
  connection.close(CloseCause::AuthenticationError,
                   "authentication failed: it refused the pool's username and password");
}

}  // namespace

Task<std::optional<NodeInfo>> run_handshake(NodeConnection& connection) {
  if (const auto& login = connection.security()->login) co_await authenticate(connection, *login);
  if (!connection.is_open()) co_return std::nullopt;

  InternalCall settings({.op = Op::Stats}, "settings");
  InternalCall general({.op = Op::Stats}, "");
  // A node that requires a password answers only the first of the commands in one packet.
  WaitGroup first;
  WaitGroup second;
  first.submit(connection, settings);
  second.submit(connection, general);
  co_await first.wait();
  if (settings.reply().error_kind == ErrorKind::Unauthenticated) {
    connection.close(
        CloseCause::AuthenticationError,
        "authentication failed: it wants a password, and the pool has no auth setting");
  }
  co_await second.wait();
  if (!connection.is_open()) co_return std::nullopt;

  const uint64_t start_time =
      parse_stat_number(general.reply(), "time") - parse_stat_number(general.reply(), "uptime");
  co_return NodeInfo{
      .item_limit = parse_stat_number(settings.reply(), "item_size_max", SIZE_MAX),
      .has_cas = find_stat(settings.reply(), "cas_enabled") != "no",
      .has_evictions = find_stat(settings.reply(), "evictions") != "off",
      .incarnation_id = start_time << 22 ^ parse_stat_number(general.reply(), "pid")};
}

}  // namespace mcsidecar
