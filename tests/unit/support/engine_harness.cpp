#include "tests/unit/support/engine_harness.h"

#include <stdexcept>

#include "proxy/config/loader.h"
#include "tests/unit/support/command_parser.h"

namespace mcsidecar {

bool FakeNodeConnection::run_step() {
  if (is_closed()) return false;
  if (!std::exchange(is_connected_, true)) {
    server_.mode == FakeServer::Mode::Refusing ? close_remote("Connection refused")
                                               : set_write_capacity(write_capacity);
    return true;
  }
  while (!is_unresponsive && server_.mode != FakeServer::Mode::Unresponsive && serve_next())
    continue;
  return deliver_unread();
}

bool FakeNodeConnection::serve_next() {
  if (!written.contains('\n')) return false;
  std::string_view input = written;
  TextCommand text(input);
  Request& request = text.command.request;
  ValueReader value_reader;
  if (const std::optional<uint32_t> size = text.command.value_size) {
    if (input.size() < *size + kCrLf.size()) return false;
    request.value = SharedBuffer(memory_, *size);
    value_reader.start(*size, true, request.value.data());
    value_reader.read(input);
  }
  if (request.op == Op::None || !value_reader.has_valid_terminator()) ++server_.bad_request_count;
  WriteBuffer output(memory_);
  for (Exchange& exchange : text.exchanges) {
    exchange.set_reply(
        server_.items.execute(request, exchange.key().bytes, request.requested_fields, memory_));
    text.write_reply(exchange, output);
  }
  written.erase(0, written.size() - input.size());
  drain_buffer(output, unread);
  return true;
}

Transport& FakeConnector::connect(const Address& address, TransportHandler& handler) {
  FakeServer& server = servers[address.host];
  ++server.connect_count;
  server.connection = &connections.emplace_back(server, memory);
  server.connection->handler = &handler;
  return *server.connection;
}

std::shared_ptr<const CompiledConfig> compile_config(const std::string& yaml) {
  ConfigResult config = parse_config(yaml);
  if (!config) throw std::invalid_argument(config.error().front());
  return std::make_shared<const CompiledConfig>(std::move(*config));
}

EngineHarness::EngineHarness(std::shared_ptr<const CompiledConfig> config) {
  skip_time(0s);
  engine.configure(std::move(config));
}

FakeTransport& EngineHarness::connect_client() {
  run_until_idle();
  FakeTransport& transport = clients.emplace_back();
  transport.handler = engine.accept(transport);
  return transport;
}

void EngineHarness::send(FakeTransport& transport, std::string_view bytes) {
  transport.unread += bytes;
  run_until_idle();
}

std::string EngineHarness::send_and_receive(FakeTransport& transport, std::string_view bytes) {
  send(transport, bytes);
  return transport.take_written();
}

void EngineHarness::run_until_idle() {
  for (bool is_busy = true; is_busy;) {
    engine.run_pending_work();
    is_busy = false;
    for (FakeTransport& client : clients) is_busy |= client.deliver_unread();
    // run_step() may open a connection, which invalidates iterators.
    // NOLINTNEXTLINE(modernize-loop-convert)
    for (size_t index = 0, count = connector.connections.size(); index < count; ++index) {
      is_busy |= connector.connections[index].run_step();
    }
  }
}

void EngineHarness::advance_time(Duration duration) {
  const Instant deadline = now_ + duration;
  for (run_until_idle(); now_ < deadline; run_until_idle())
    skip_time(std::min(engine.next_deadline(), deadline) - now_);
}

void EngineHarness::skip_time(Duration duration) {
  now_ += duration;
  engine.set_time(now_, kTestWallTime + (now_ - kTestStartTime));
}

}  // namespace mcsidecar
