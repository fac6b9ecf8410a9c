// An Engine with fake transports and a clock that the test controls.
//
//   EngineHarness harness("pools: {main: {nodes: [a:1, b:1]}}");
//   EXPECT_EQ(harness.send_and_receive(harness.connect_client(), "get key\r\n"), "END\r\n");
//
// Each node answers from its FakeItemStore, through the product's own text codec. To script a node
// instead, set its `mode` to Unresponsive, read `connection->take_written()` and reply with
// `harness.send(*connection, ...)`.
#pragma once

#include <deque>

#include "proxy/engine/engine.h"
#include "tests/unit/support/fake_transport.h"
#include "tests/unit/support/pattern_harness.h"

namespace mcsidecar {

class FakeNodeConnection;

struct FakeServer {
  enum class Mode : uint8_t { Serving, Unresponsive, Refusing };

  Mode mode = Mode::Serving;  // Refusing affects only new connections.
  FakeItemStore items;
  FakeNodeConnection* connection = nullptr;  // The latest connection.
  size_t connect_count = 0;
  size_t bad_request_count = 0;
};

// One connection to a FakeServer.
class FakeNodeConnection final : public FakeTransport {
 public:
  FakeNodeConnection(FakeServer& server, MemoryPool& memory) : server_(server), memory_(memory) {}

  // Completes the connect, or serves the commands in `written`. Returns false if idle.
  bool run_step();
  // Serves one command in any server mode. Returns false if `written` has no complete command.
  bool serve_next();

  bool is_unresponsive = false;  // Applies to this connection only, in any server mode.

 private:
  FakeServer& server_;
  MemoryPool& memory_;
  bool is_connected_ = false;
};

class FakeConnector final : public Connector {
 public:
  Transport& connect(const Address& address, TransportHandler& handler) override;

  MemoryPool memory{SIZE_MAX};
  std::map<std::string, FakeServer> servers;  // By host.
  std::deque<FakeNodeConnection> connections;
};

// Throws std::invalid_argument if `yaml` is not a valid configuration.
std::shared_ptr<const CompiledConfig> compile_config(const std::string& yaml);

class EngineHarness {
 public:
  // Nodes connect in the first run_until_idle(), so a test can set their modes before it.
  explicit EngineHarness(std::shared_ptr<const CompiledConfig> config);
  explicit EngineHarness(const std::string& yaml) : EngineHarness(compile_config(yaml)) {}

  FakeServer& get_server(const std::string& host) { return connector.servers[host]; }
  // Runs until idle, then opens a client connection.
  FakeTransport& connect_client();
  // Each then runs until idle. send_and_receive() returns the bytes written to `transport`.
  void send(FakeTransport& transport, std::string_view bytes);
  std::string send_and_receive(FakeTransport& transport, std::string_view bytes);

  // Runs event-loop iterations until no work is possible without advancing the clock.
  void run_until_idle();
  // Runs each timer at its deadline.
  void advance_time(Duration duration);
  // Advances the clock without running timers, as when the process is suspended.
  void skip_time(Duration duration);

  FakeConnector connector;
  std::deque<FakeTransport> clients;
  SharedState shared_state{1, kTestWallTime};
  Engine engine{shared_state, 0, connector, 1};

 private:
  Instant now_ = kTestStartTime;
};

}  // namespace mcsidecar
