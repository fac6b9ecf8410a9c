#include <random>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {

namespace {

using Mode = FakeServer::Mode;

void send_fragmented(EngineHarness& harness, FakeTransport& client, std::string_view bytes) {
  std::minstd_rand random(static_cast<uint32_t>(hash_bytes(bytes)));
  const size_t max_fragment_size = 1 + random() % 8 + bytes.size() / 16;
  while (!bytes.empty()) {
    for (auto& [host, server] : harness.connector.servers) {
      server.mode = random() % 3 == 0 ? Mode::Unresponsive : Mode::Serving;
    }
    client.set_write_capacity(random() % 32);
    const std::string_view fragment = bytes.substr(0, 1 + random() % max_fragment_size);
    bytes.remove_prefix(fragment.size());
    harness.send(client, fragment);
  }
  for (auto& [host, server] : harness.connector.servers) server.mode = Mode::Serving;
  client.set_write_capacity(SIZE_MAX);
}

std::string run_session(EngineHarness& harness, std::string_view bytes, bool is_fragmented) {
  harness.clients.clear();
  for (auto& [host, server] : harness.connector.servers) server.items = {};
  FakeTransport& client = harness.connect_client();
  const size_t idle_memory = harness.engine.memory().used();
  is_fragmented ? send_fragmented(harness, client, bytes) : harness.send(client, bytes);
  harness.advance_time(1s);
  client.close_remote();
  harness.advance_time(10s);

  require_property(client.is_closed() && !harness.engine.has_work_in_flight(),
                   "every command finishes");
  require_property(harness.engine.memory().used() == idle_memory, "every buffer is returned");
  for (const auto& [host, server] : harness.connector.servers) {
    require_property(server.bad_request_count == 0, "nodes get only well-formed commands");
    require_property(server.connect_count == 1, "no client can close a node's connection");
  }
  return client.take_written();
}

}  // namespace

std::string check_session(std::string_view bytes) {
  // Constructing an engine costs more than most sessions. Its state expires between sessions.
  static EngineHarness harness(
      "pools: {main: {nodes: [a:1, b:1]}}\nroutes: [{prefix: c, copies: 2}]");
  return check_session(harness, bytes);
}

std::string check_session(EngineHarness& harness, std::string_view bytes) {
  std::string replies = run_session(harness, bytes, false);
  const std::string fragmented_replies = run_session(harness, bytes, true);
  // `stats` covers more than one session.
  if (!replies.contains("rusage_user")) {
    require_equal(replies, fragmented_replies, "replies do not depend on splits or timing");
  }
  return replies;
}

}  // namespace mcsidecar
