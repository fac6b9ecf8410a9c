#include <gtest/gtest.h>

#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

using Mode = FakeServer::Mode;

std::string format_hit(const std::string& key, const std::string& value) {
  return "VALUE " + key + " 0 " + std::to_string(value.size()) + "\r\n" + value + "\r\n";
}

std::string repeat_text(const std::string& text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

// The route "a" goes to node a, and "b" to node b.
class FlowControlTest : public testing::Test {
 protected:
  EngineHarness harness{
      "pools: {a: {nodes: [a:1]}, b: {nodes: [b:1]}}\n"
      "routes: [{prefix: a, pool: a, stampede: off}, {prefix: b, pool: b, stampede: off}]"};
  FakeServer& server_a = harness.get_server("a");
  FakeServer& server_b = harness.get_server("b");
  FakeTransport& client = harness.connect_client();
  FakeTransport& other_client = harness.connect_client();

  void resume_server(FakeServer& server) {
    server.mode = Mode::Serving;
    harness.run_until_idle();
  }
  void TearDown() override {
    EXPECT_EQ(server_a.bad_request_count + server_b.bad_request_count, 0U);
  }
};

using OrderingTest = FlowControlTest;
using CoalescingTest = FlowControlTest;

TEST_F(OrderingTest, RepliesKeepRequestOrderWithEitherNodeDelayed) {
  server_a.items.put("a1", "x");
  server_b.items.put("b1", "y");
  for (FakeServer* slow_server : {&server_a, &server_b}) {
    slow_server->mode = Mode::Unresponsive;
    harness.send(client, "get a1 b1 a2\r\nversion\r\nmg b1 v\r\nmg a1 v\r\nmn\r\n");
    resume_server(*slow_server);
    EXPECT_EQ(client.take_written(),
              format_hit("a1", "x") + format_hit("b1", "y") +
                  "END\r\nVERSION 1.6.18\r\nVA 1\r\ny\r\nVA 1\r\nx\r\nMN\r\n");
  }
}

TEST_F(OrderingTest, WriteIsNotReorderedBeforeReadOfSameKey) {
  server_a.items.put("a1", "0");
  EXPECT_EQ(harness.send_and_receive(
                client,
                "get a1\r\nset a1 0 0 1 noreply\r\n1\r\nget a1\r\nincr a1 1\r\nget a1\r\n"
                "delete a1\r\nget a1\r\n"),
            format_hit("a1", "0") + "END\r\n" + format_hit("a1", "1") + "END\r\n2\r\n" +
                format_hit("a1", "2") + "END\r\nDELETED\r\nEND\r\n");
}

TEST_F(OrderingTest, OtherKeysDoNotWaitForASlowNode) {
  server_a.mode = Mode::Unresponsive;
  EXPECT_EQ(harness.send_and_receive(client, "get a1\r\nset b1 0 0 1\r\ny\r\n"), "");
  EXPECT_NE(server_b.items.find("b1"), nullptr);
}

// The event loop paces its iterations by this count, so a leaked count would add latency at low
// load.
TEST_F(FlowControlTest, WaitingClientIsCountedOnceUntilReplyOrDisconnect) {
  server_a.mode = Mode::Unresponsive;
  harness.send(client, "get a1 a2\r\nget a3\r\n");
  EXPECT_EQ(harness.send_and_receive(other_client, "get b1\r\nversion\r\n"),
            "END\r\nVERSION 1.6.18\r\n");
  EXPECT_EQ(harness.engine.waiting_client_count(), 1U);
  harness.send(other_client, "get a1\r\n");
  EXPECT_EQ(harness.engine.waiting_client_count(), 2U);
  other_client.close_remote("reset");
  resume_server(server_a);
  EXPECT_EQ(harness.engine.waiting_client_count(), 0U);
}

TEST_F(FlowControlTest, DrainServesUnreadRequestsAndClosesIdleClients) {
  client.unread = "get a1\r\n";
  harness.engine.drain();
  harness.engine.run_pending_work();
  EXPECT_TRUE(other_client.is_closed());
  harness.run_until_idle();
  EXPECT_EQ(client.take_written(), "END\r\n");
  EXPECT_TRUE(client.is_closed());
}

TEST_F(OrderingTest, FlushAllIsBarrier) {
  server_a.mode = Mode::Unresponsive;
  server_b.items.put("b0", "old");
  harness.send(client, "get a1\r\nflush_all\r\nset b1 0 0 1\r\ny\r\n");
  EXPECT_NE(server_b.items.find("b0"), nullptr);
  server_a.connection->serve_next();
  harness.run_until_idle();
  EXPECT_EQ(server_b.items.find("b0"), nullptr);
  EXPECT_EQ(server_b.items.find("b1"), nullptr);
  resume_server(server_a);
  EXPECT_EQ(client.take_written(), "END\r\nOK\r\nSTORED\r\n");
  EXPECT_NE(server_b.items.find("b1"), nullptr);
}

TEST_F(OrderingTest, CompletedReplyIsWrittenBeforeNextCompletes) {
  server_b.mode = Mode::Unresponsive;
  harness.send(client, "get a1\r\nget b1\r\n");
  harness.advance_time(10ms);
  EXPECT_EQ(client.take_written(), "END\r\n");
}

TEST_F(OrderingTest, HalfClosedClientReceivesReplies) {
  server_a.mode = Mode::Unresponsive;
  harness.send(client, "get a1\r\nget b1\r\nget unfinished");
  client.close_remote();
  harness.run_until_idle();
  EXPECT_FALSE(client.is_closed());
  resume_server(server_a);
  EXPECT_EQ(client.take_written(), "END\r\nEND\r\n");
  EXPECT_TRUE(client.is_closed());
}

TEST_F(OrderingTest, DisconnectExecutesCompleteWritesAndFreesMemory) {
  const size_t idle_bytes = harness.engine.memory().used();
  server_a.mode = Mode::Unresponsive;
  harness.send(client, "get a1\r\nset a1 0 0 1 noreply\r\nx\r\nset a2 0 0 9\r\nhalf");
  client.close_remote("Connection reset by peer");
  resume_server(server_a);
  EXPECT_NE(server_a.items.find("a1"), nullptr);
  EXPECT_EQ(server_a.items.find("a2"), nullptr);
  EXPECT_TRUE(client.is_closed());
  EXPECT_EQ(harness.engine.memory().used(), idle_bytes);
}

TEST_F(OrderingTest, SlowConsumerIsPausedAndReceivesEveryReply) {
  const std::string value(100'000, 'v');
  server_a.items.put("a1", value);
  client.write_capacity = 0;
  harness.send(client, repeat_text("get a1\r\n", 300));
  EXPECT_LT(harness.engine.memory().used(), size_t{6} << 20);
  EXPECT_EQ(harness.send_and_receive(other_client, "get b1\r\n"), "END\r\n");
  client.set_write_capacity(SIZE_MAX);
  harness.advance_time(10ms);
  EXPECT_TRUE(client.take_written() == repeat_text(format_hit("a1", value) + "END\r\n", 300));
}

TEST_F(OrderingTest, PipelinedRequestsUseOneWritePerSocket) {
  const size_t initial_write_count = server_a.connection->write_count;
  other_client.unread = "set a2 0 0 1\r\nx\r\n";
  harness.send(client, repeat_text("get a1\r\nmg a3 v\r\n", 8));
  EXPECT_EQ(server_a.connection->write_count - initial_write_count, 1U);
  EXPECT_EQ(client.write_count, 1U);
}

TEST_F(CoalescingTest, ReadsInOneIterationShareFetchAndKeepOwnFields) {
  server_a.items.put("a1", "x");
  server_a.mode = Mode::Unresponsive;
  other_client.unread = "gets a1\r\n";
  harness.send(client, "get a1 a2 a1\r\n");
  EXPECT_EQ(server_a.connection->written, "gets a1 a2\r\n");
  resume_server(server_a);
  EXPECT_EQ(client.take_written(), format_hit("a1", "x") + format_hit("a1", "x") + "END\r\n");
  EXPECT_EQ(other_client.take_written(), "VALUE a1 0 1 1\r\nx\r\nEND\r\n");
}

TEST_F(CoalescingTest, ReadIsNotCoalescedWithSentFetch) {
  server_a.mode = Mode::Unresponsive;
  std::vector<FakeTransport*> readers;
  std::string delayed_replies;
  for (int version = 0; version < 8; ++version) {
    server_a.items.put("a1", std::to_string(version));
    readers.push_back(&harness.connect_client());
    harness.send(*readers.back(), "get a1\r\n");
    while (server_a.connection->serve_next())
      delayed_replies += std::exchange(server_a.connection->unread, {});
  }
  ASSERT_FALSE(delayed_replies.empty());
  server_a.connection->unread = delayed_replies;
  resume_server(server_a);
  for (size_t version = 0; version < readers.size(); ++version) {
    EXPECT_GE(readers[version]->take_written(), format_hit("a1", std::to_string(version)));
  }
}

TEST_F(CoalescingTest, OnlyOneCoalescedReadReceivesRecacheToken) {
  server_a.mode = Mode::Unresponsive;
  other_client.unread = "mg a1 v\r\n";
  harness.send(client, "mg a1 v\r\n");
  EXPECT_EQ(server_a.connection->take_written(), "mg a1 v\r\n");
  harness.send(*server_a.connection, "VA 1 X W\r\nx\r\n");
  EXPECT_EQ(client.take_written(), "VA 1 X W\r\nx\r\n");
  EXPECT_EQ(other_client.take_written(), "VA 1 Z X\r\nx\r\n");
}

TEST_F(CoalescingTest, ReadsWithSideEffectsAreNotCoalesced) {
  server_a.mode = Mode::Unresponsive;
  other_client.unread = "mg a1 v N30\r\n";
  harness.send(client, "mg a1 v N30\r\n");
  EXPECT_EQ(server_a.connection->take_written(), repeat_text("mg a1 v N30\r\n", 2));
}

}  // namespace
}  // namespace mcsidecar
