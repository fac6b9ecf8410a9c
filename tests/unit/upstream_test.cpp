// One node's connection, with each kind of failure injected at each byte of an exchange.
#include <gtest/gtest.h>

#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

using Mode = FakeServer::Mode;

enum class Fault : uint8_t { Close, Reset, ProtocolError, Timeout };

const std::string kNoReplyError = "SERVER_ERROR node did not answer\r\n";
const std::string kHit = "VALUE k 0 1\r\nv\r\nEND\r\n";

// With no handover record to wait for, requests reach the node before its handshake completes.
std::shared_ptr<const CompiledConfig> get_upstream_config() {
  static const auto kConfig = compile_config(
      "pools: {main: {nodes: [a:1], handover: off}}\nroutes: [{prefix: '', stampede: off}]");
  return kConfig;
}

struct UpstreamFixture {
  UpstreamFixture() {
    node.items.put("k", "v");
    node.items.put("n", "0");
    node.items.put("s", "old");
  }

  // Delivers the first `offset` reply bytes on `connection`, then injects `fault`. Returns false if
  // the replies ended before `offset`.
  bool inject_fault_after(FakeNodeConnection& connection, size_t offset, Fault fault) {
    for (;; harness.run_until_idle()) {
      while (connection.serve_next()) continue;
      if (connection.unread.empty()) return false;
      if (connection.unread.size() > offset) break;
      offset -= connection.unread.size();
    }
    connection.unread.resize(offset);
    harness.run_until_idle();
    connection.is_unresponsive = true;
    node.mode = Mode::Serving;
    if (fault == Fault::ProtocolError) harness.send(connection, "\x01\x01\x01\x01\x01\n");
    if (fault == Fault::Close) connection.close_remote();
    if (fault == Fault::Reset) connection.close_remote("Connection reset by peer");
    return true;
  }

  void expect_recovery(FakeTransport& client) {
    harness.advance_time(2s);
    EXPECT_EQ(harness.send_and_receive(client, "get k\r\n"), kHit);
    EXPECT_FALSE(harness.engine.has_pending_invalidations());
    EXPECT_EQ(harness.engine.memory().used(), measure_idle_memory());
    EXPECT_EQ(node.bad_request_count, 0U);
  }

  static size_t measure_idle_memory() {
    EngineHarness idle_harness(get_upstream_config());
    idle_harness.run_until_idle();
    return idle_harness.engine.memory().used();
  }

  EngineHarness harness{get_upstream_config()};
  FakeServer& node = harness.get_server("a");
};

class FaultAtEachOffsetTest : public testing::TestWithParam<Fault> {};
INSTANTIATE_TEST_SUITE_P(Upstream, FaultAtEachOffsetTest,
                         testing::Values(Fault::Close, Fault::Reset, Fault::ProtocolError,
                                         Fault::Timeout));

TEST_P(FaultAtEachOffsetTest, RecoversFromFaultInHandshake) {
  for (size_t offset = 0;; ++offset) {
    SCOPED_TRACE(offset);
    UpstreamFixture fixture;
    fixture.node.mode = Mode::Unresponsive;
    FakeTransport& client = fixture.harness.connect_client();
    if (!fixture.inject_fault_after(*fixture.node.connection, offset, GetParam())) {
      EXPECT_GT(offset, 10U);
      return;
    }
    fixture.expect_recovery(client);
  }
}

TEST_P(FaultAtEachOffsetTest, RetriesOnlyReadsAfterFaultInReplies) {
  const size_t incr_reply_end = std::string_view("VA 1\r\n1\r\n").size();
  const size_t set_reply_end = incr_reply_end + std::string_view("STORED\r\n").size();
  for (size_t offset = 0; offset < set_reply_end + kHit.size(); ++offset) {
    SCOPED_TRACE(offset);
    UpstreamFixture fixture;
    FakeTransport& client = fixture.harness.connect_client();
    fixture.node.mode = Mode::Unresponsive;
    fixture.harness.send(client, "incr n 1\r\nset s 0 0 3\r\nnew\r\nget k\r\n");
    ASSERT_TRUE(fixture.inject_fault_after(*fixture.node.connection, offset, GetParam()));
    fixture.harness.advance_time(210ms);
    EXPECT_EQ(client.take_written(), (offset < incr_reply_end ? kNoReplyError : "1\r\n") +
                                         (offset < set_reply_end ? kNoReplyError : "STORED\r\n") +
                                         kHit);
    fixture.expect_recovery(client);
    EXPECT_EQ(fixture.node.items.find("n")->value, "1");
    EXPECT_EQ(fixture.node.items.find("s") == nullptr, offset < set_reply_end);
  }
}

TEST_P(FaultAtEachOffsetTest, InvalidatesKeyAfterFaultInRequest) {
  const std::string set = "set s 0 0 3\r\nnew\r\n";
  for (size_t offset = 0; offset < set.size(); ++offset) {
    SCOPED_TRACE(offset);
    UpstreamFixture fixture;
    FakeTransport& client = fixture.harness.connect_client();
    FakeNodeConnection& connection = *fixture.node.connection;
    connection.write_capacity = offset;
    fixture.harness.send(client, set);
    connection.unread = "unsent";
    ASSERT_TRUE(fixture.inject_fault_after(connection, 0, GetParam()));
    fixture.harness.advance_time(210ms);
    EXPECT_EQ(fixture.harness.send_and_receive(client, "get s\r\n"), kNoReplyError + "END\r\n");
    fixture.expect_recovery(client);
  }
}

TEST_P(FaultAtEachOffsetTest, KeepsInvalidationsAfterFaultInReplay) {
  for (size_t offset = 0;; ++offset) {
    SCOPED_TRACE(offset);
    UpstreamFixture fixture;
    fixture.node.mode = Mode::Refusing;
    FakeTransport& client = fixture.harness.connect_client();
    fixture.harness.send_and_receive(client, "delete s\r\ndelete n\r\n");
    fixture.node.mode = Mode::Serving;
    while (fixture.node.connect_count < 2) fixture.harness.advance_time(1ms);
    fixture.node.mode = Mode::Unresponsive;
    FakeNodeConnection& connection = *fixture.node.connection;
    for (int iteration = 0; iteration < 1000 && connection.written.empty(); ++iteration)
      fixture.harness.advance_time(1ms);
    if (!fixture.inject_fault_after(connection, offset, GetParam())) {
      EXPECT_GE(offset, 8U);
      return;
    }
    // A delete whose reply was lost may not have been executed.
    if (offset < 4) fixture.node.items.put("s", "old");
    for (int iteration = 0; iteration < 200; ++iteration, fixture.harness.advance_time(10ms)) {
      fixture.harness.send(client, "get s n\r\n");
      ASSERT_EQ(client.take_written().find("VALUE"), std::string::npos);
    }
    fixture.expect_recovery(client);
  }
}

TEST(Upstream, ReconnectsAfterWriteError) {
  UpstreamFixture fixture;
  FakeTransport& client = fixture.harness.connect_client();
  fixture.node.connection->fails_writes = true;
  EXPECT_EQ(fixture.harness.send_and_receive(client, "get k\r\n"), kHit);
  EXPECT_EQ(fixture.node.connect_count, 2U);
}

TEST(Upstream, FailsFastWhileDownAndDoesNotReplayConditionalWrite) {
  UpstreamFixture fixture;
  fixture.node.mode = Mode::Refusing;
  FakeTransport& client = fixture.harness.connect_client();
  EXPECT_EQ(fixture.harness.send_and_receive(client, "get k\r\nadd k 0 0 0\r\n\r\n"),
            "END\r\nSERVER_ERROR node is down\r\n");
  fixture.node.mode = Mode::Serving;
  fixture.expect_recovery(client);
}

TEST(Upstream, FailsFastWhileOtherWorkerHasPendingInvalidations) {
  UpstreamFixture fixture;
  FakeTransport& client = fixture.harness.connect_client();
  fixture.node.connection->is_unresponsive = true;
  ++fixture.harness.shared_state.get_node_state("a:1")->pending_invalidator_count;
  fixture.harness.send(client, "get k\r\n");
  fixture.harness.advance_time(350ms);
  EXPECT_EQ(fixture.harness.send_and_receive(client, "delete k\r\n"),
            "END\r\nSERVER_ERROR node is down\r\n");
}

TEST(Upstream, WatermarkAppliesToCallsQueuedDuringHandshake) {
  UpstreamFixture fixture;
  fixture.node.items.put("suspect~mcs~m0", "");
  fixture.node.items.put("suspect~mcs~m0", "");  // Raises the watermark's CAS to 2.
  fixture.node.mode = Mode::Unresponsive;
  FakeTransport& client = fixture.harness.connect_client();
  fixture.harness.send(client, "get k\r\nincr n 1\r\n");
  fixture.node.mode = Mode::Serving;
  EXPECT_EQ(fixture.harness.send_and_receive(client, ""), "END\r\n" + kNoReplyError);
  EXPECT_EQ(fixture.harness.send_and_receive(client, "incr n 1\r\n"), "NOT_FOUND\r\n");
}

TEST(Upstream, ProcessPauseDoesNotMarkNodeDown) {
  UpstreamFixture fixture;
  FakeTransport& client = fixture.harness.connect_client();
  fixture.node.mode = Mode::Unresponsive;
  fixture.harness.send(client, "incr n 1\r\n");
  fixture.harness.skip_time(10s);
  fixture.harness.advance_time(50ms);
  fixture.node.mode = Mode::Serving;
  EXPECT_EQ(fixture.harness.send_and_receive(client, ""), "1\r\n");
}

TEST(Upstream, ProcessPauseDuringReplyDoesNotMarkNodeDown) {
  UpstreamFixture fixture;
  FakeTransport& client = fixture.harness.connect_client();
  fixture.node.mode = Mode::Unresponsive;
  fixture.harness.send(client, "incr n 1\r\n");
  fixture.harness.skip_time(10s);
  fixture.node.connection->unread = "VA 1\r\n";
  fixture.node.connection->deliver_unread();
  fixture.harness.send(*fixture.node.connection, "1\r\n");
  EXPECT_EQ(client.take_written(), "1\r\n");
}

TEST(Upstream, RecoveryPeriodExcludesUnresponsiveTime) {
  EngineHarness harness("pools: {main: {nodes: [a:1], timeout: 5s}}");
  FakeServer& node = harness.get_server("a");
  node.items.put("k", "v");
  node.mode = Mode::Refusing;
  FakeTransport& client = harness.connect_client();
  node.mode = Mode::Serving;
  harness.advance_time(400ms);
  node.mode = Mode::Unresponsive;
  harness.advance_time(2s);
  node.mode = Mode::Serving;
  harness.advance_time(500ms);
  EXPECT_EQ(harness.send_and_receive(client, "get k\r\n"), "END\r\n");
  harness.advance_time(1s);
  EXPECT_EQ(harness.send_and_receive(client, "get k\r\n"), kHit);
}

TEST(Upstream, UnsolicitedReplyIsNotForwarded) {
  UpstreamFixture fixture;
  FakeTransport& client = fixture.harness.connect_client();
  fixture.harness.send(*fixture.node.connection, "VALUE k 0 5\r\nwrong\r\nEND\r\n");
  EXPECT_EQ(fixture.harness.send_and_receive(client, "get k\r\n"), kHit);
}

}  // namespace
}  // namespace mcsidecar
