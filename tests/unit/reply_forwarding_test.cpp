// A node's VALUE block is forwarded if no layer changed it, and is encoded again otherwise. The
// scripted replies have flags with leading zeros, which only forwarding preserves.
#include <gtest/gtest.h>

#include "proxy/base/format.h"
#include "proxy/protocol/node/text_node_codec.h"
#include "tests/unit/support/command_parser.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

class ReplyForwardingTest : public testing::Test {
 protected:
  static std::shared_ptr<const CompiledConfig> make_config(const std::string& host) {
    return compile_config("pools: {main: {nodes: [" + host +
                          ":1], handover: {lead: 1s, pause: 100ms}}}\n"
                          "routes: [{prefix: zip, compress: {min_size: 64B}},"
                          " {prefix: stale, stampede: {serve_stale: 30s}}]");
  }
  // Sends `command`, expects `node_request` at the node, and returns the client's reply.
  std::string run_scripted(std::string_view command, std::string_view node_request,
                           std::string_view node_reply) {
    server.mode = FakeServer::Mode::Unresponsive;
    harness.send(client, command);
    EXPECT_EQ(server.connection->take_written(), node_request);
    harness.send(*server.connection, node_reply);
    return client.take_written();
  }

  EngineHarness harness{make_config("a")};
  FakeServer& server = harness.get_server("a");
  FakeTransport& client = harness.connect_client();
  FakeTransport& other_client = harness.connect_client();
};

TEST_F(ReplyForwardingTest, UnmodifiedBlockIsForwarded) {
  const std::string values = "VALUE a 007 1\r\nx\r\nVALUE c 008 0\r\n\r\nEND\r\n";
  EXPECT_EQ(run_scripted("get a b c\r\n", "get a b c\r\n", values), values);
  const std::string value_with_cas = "VALUE a 007 1 09\r\nx\r\nEND\r\n";
  EXPECT_EQ(run_scripted("gets a\r\n", "gets a\r\n", value_with_cas), value_with_cas);
}

TEST_F(ReplyForwardingTest, GetMergedWithGetsOmitsCas) {
  other_client.unread = "gets a\r\n";
  EXPECT_EQ(run_scripted("get a b\r\n", "gets a b\r\n",
                         "VALUE a 007 1 9\r\nx\r\nVALUE b 008 1 10\r\ny\r\nEND\r\n"),
            "VALUE a 7 1\r\nx\r\nVALUE b 8 1\r\ny\r\nEND\r\n");
  EXPECT_EQ(other_client.written, "VALUE a 007 1 9\r\nx\r\nEND\r\n");
}

TEST_F(ReplyForwardingTest, AliasedKeyIsEncodedWithClientKey) {
  EXPECT_EQ(run_scripted("get k~mcs~c1\r\n", "get k~mcs~c1~mcs~a0\r\n",
                         "VALUE k~mcs~c1~mcs~a0 007 1\r\nx\r\nEND\r\n"),
            "VALUE k~mcs~c1 7 1\r\nx\r\nEND\r\n");
}

TEST_F(ReplyForwardingTest, CompressedValueIsDecodedForEachCoalescedReader) {
  const std::string value(300, 'v');
  harness.send_and_receive(client, "set zip 7 0 300\r\n" + value + "\r\n");
  ASSERT_LT(server.items.get_value("zip").size(), value.size());
  other_client.unread = "get zip\r\n";
  const std::string expected = "VALUE zip 7 300\r\n" + value + "\r\nEND\r\n";
  EXPECT_EQ(harness.send_and_receive(client, "get zip\r\n"), expected);
  EXPECT_EQ(other_client.written, expected);
}

TEST_F(ReplyForwardingTest, CasIsTaggedDuringHandover) {
  harness.engine.configure(make_config("b"));
  harness.advance_time(1100ms);
  FakeItemStore& items = harness.get_server("b").items;
  for (int write = 0; write < 3; ++write) items.put("k", "v", 7);  // CAS 3 is above the watermark.
  const std::string meta_reply = harness.send_and_receive(client, "mg k c\r\n");
  const uint64_t cas = std::stoull(meta_reply.substr(std::string_view("HD c").size()));
  EXPECT_NE(cas, 3U);
  EXPECT_EQ(harness.send_and_receive(client, "gets k\r\n"),
            format_string("VALUE k 7 1 {}\r\nv\r\nEND\r\n", cas));
  EXPECT_EQ(harness.send_and_receive(client, "get k\r\n"), "VALUE k 7 1\r\nv\r\nEND\r\n");
  EXPECT_EQ(harness.send_and_receive(client, format_string("cas k 0 0 1 {}\r\nw\r\n", cas)),
            "STORED\r\n");
}

using BatchedMetaGetTest = ReplyForwardingTest;

TEST_F(BatchedMetaGetTest, OnlyValueReaderRefillsStaleItem) {
  // Each put() stores a new stale version, which has its own lease.
  server.items.put("stale", "v", 0, 30);
  EXPECT_EQ(harness.send_and_receive(client, "mg stale f\r\n"), "HD f0\r\n");
  EXPECT_EQ(harness.send_and_receive(client, "mg stale v\r\n"), "EN\r\n");

  server.items.put("stale", "v", 0, 30);
  EXPECT_EQ(harness.send_and_receive(client, "mg stale f\r\nmg stale v\r\n"), "HD f0\r\nEN\r\n");
  server.items.put("stale", "v", 0, 30);
  EXPECT_EQ(harness.send_and_receive(client, "mg stale v\r\nmg stale f\r\n"), "EN\r\nHD f0\r\n");

  server.items.put("stale", "v", 0, 30);
  other_client.unread = "mg stale v\r\n";
  EXPECT_EQ(harness.send_and_receive(client, "mg stale f\r\n"), "HD f0\r\n");
  EXPECT_EQ(other_client.written, "EN\r\n");
}

struct ParsedRun {
  std::string client_bytes;
  size_t used_bytes = 0;  // While every reply is retained.
};

// Parses `bytes`, the reply to the gets `line`, in two reads that are split at `split_offset`.
ParsedRun parse_reply_run(std::string_view line, std::string_view bytes, size_t split_offset,
                          bool shares_blocks) {
  MemoryPool memory(1 << 20);
  TextCommand text(line);
  WriteBuffer output(memory);
  for (Exchange& exchange : text.exchanges) exchange.wire.fields |= kCas;
  write_get_line(text.exchanges, true, output);
  output.clear();
  const size_t initial_bytes = memory.used();
  TextNodeCodec codec(memory);
  auto exchange = text.exchanges.begin();
  std::string input;
  for (const std::string_view read : {bytes.substr(0, split_offset), bytes.substr(split_offset)}) {
    input += read;
    const SharedBuffer block(memory, shares_blocks ? size_t{64} << 10 : 0);
    if (shares_blocks) write_text(block.data(), std::string_view(input));
    ReplyRun run(memory, shares_blocks ? block.view().substr(0, input.size()) : input, block);
    while (exchange != text.exchanges.end() &&
           codec.parse(run, *exchange) == NodeCodec::Result::Done) {
      ++exchange;
    }
    // A reply that still points into the read buffer is overwritten here.
    const std::string unparsed(run.input);
    std::ranges::fill(input, '#');
    input = unparsed;
  }
  ParsedRun result{.used_bytes = memory.used() - initial_bytes};
  if (exchange != text.exchanges.end() || !input.empty()) return {"incomplete"};
  for (const Exchange& each : text.exchanges) text.write_reply(each, output);
  drain_buffer(output, result.client_bytes);
  return result;
}

// `value_sizes` has one element for each hit. A miss precedes each hit.
void expect_equal_parses(const std::vector<size_t>& value_sizes, size_t offset_step) {
  std::string line = "gets";
  std::string bytes;
  for (size_t index = 0; index < value_sizes.size(); ++index) {
    const std::string value(value_sizes[index], static_cast<char>('a' + index % 26));
    line += format_string(" miss{0} k{0}", index);
    bytes += format_string("VALUE k{0} {0} {1} 9\r\n{2}\r\n", index, value.size(), value);
  }
  line += "\r\n";
  bytes += "END\r\n";
  for (size_t offset = 0; offset <= bytes.size(); offset += offset_step) {
    for (const bool shares_blocks : {false, true}) {
      ASSERT_TRUE(parse_reply_run(line, bytes, offset, shares_blocks).client_bytes == bytes)
          << "split at " << offset << ", shares_blocks " << shares_blocks;
    }
  }
  EXPECT_LT(parse_reply_run(line, bytes, 0, false).used_bytes,
            parse_reply_run(line, bytes, 0, true).used_bytes);
}

TEST(ReplyRun, SharedAndUnsharedBlocksGiveSameRepliesAtEverySplit) {
  constexpr size_t kMaxSlicedValueSize =
      ReplyRun::kMaxSliceSize - std::string_view("VALUE k0 0 1000 9\r\n\r\n").size();
  expect_equal_parses({0, 1, 100, kMaxSlicedValueSize, kMaxSlicedValueSize + 1, 7}, 1);
}

TEST(ReplyRun, RepliesCanCrossSharedBlockBoundary) {
  expect_equal_parses(std::vector<size_t>(40, 480), 97);
}

}  // namespace
}  // namespace mcsidecar
