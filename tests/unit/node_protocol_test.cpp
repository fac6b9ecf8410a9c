// Request encoding and reply parsing for nodes, and the format of derived keys.
#include <gtest/gtest.h>

#include <set>

#include "proxy/protocol/derived_keys.h"
#include "proxy/protocol/node/text_node_codec.h"
#include "tests/unit/support/command_parser.h"
#include "tests/unit/support/fake_transport.h"

namespace mcsidecar {
namespace {

using Result = NodeCodec::Result;

std::string encode_node_request(const std::string& command) {
  MemoryPool memory(SIZE_MAX);
  const std::string line = command + "\r\n";
  std::string_view input = line;
  TextCommand text(input);
  text.command.request.value =
      SharedBuffer(memory, std::string(text.command.value_size.value_or(0), 'x'));
  WriteBuffer output(memory);
  TextNodeCodec(memory).write(text.exchanges.front(), output);
  std::string bytes;
  drain_buffer(output, bytes);
  return bytes;
}

TEST(NodeRequests, AreNormalizedAndNeverQuiet) {
  EXPECT_EQ(encode_node_request("set  k +1 -1 02 noreply"), "set k 1 -1 2\r\nxx\r\n");
  EXPECT_EQ(encode_node_request("add k 0 9 0"), "add k 0 9 0\r\n\r\n");
  EXPECT_EQ(encode_node_request("cas k 0 0 1 18446744073709551615"),
            "cas k 0 0 1 18446744073709551615\r\nx\r\n");
  EXPECT_EQ(encode_node_request("delete k noreply"), "md k\r\n");
  EXPECT_EQ(encode_node_request("decr k 3"), "ma k MD D3 J0 v\r\n");
  EXPECT_EQ(encode_node_request("touch k 9"), "touch k 9\r\n");
  EXPECT_EQ(encode_node_request("gat 9 k"), "gats 9 k\r\n");
  EXPECT_EQ(encode_node_request("flush_all noreply"), "flush_all 0\r\n");
  EXPECT_EQ(encode_node_request("mg k q Oabc k f v"), "mg k v f\r\n");
  EXPECT_EQ(encode_node_request("ms k 1 q MA I C5 F2"), "ms k 1 MA F2 C5 I\r\nx\r\n");
}

TEST(NodeRequests, KeepTheOrderOfTtlFlags) {
  EXPECT_EQ(encode_node_request("mg k t T9"), "mg k t T9\r\n");
  EXPECT_EQ(encode_node_request("mg k T9 t"), "mg k T9 t\r\n");
}

TEST(NodeRequests, UseBase64OnlyForKeysThatNeedIt) {
  EXPECT_EQ(encode_node_request("md aw== b"), "md k\r\n");
  EXPECT_EQ(encode_node_request("md YSANCg== b"), "md YSANCg== b\r\n");
  EXPECT_EQ(encode_node_request("delete a\rb"), "md YQ1i b\r\n");
}

// Parses `bytes` as the replies to the command `line`, and encodes them for the client. Appends "+"
// and any unparsed input, or "..." if more input is needed, or "protocol error".
std::string relay_replies(const std::string& line, std::string_view bytes, size_t received_size,
                          size_t step) {
  MemoryPool memory(16 << 10);
  TextNodeCodec codec(memory);
  std::string client_bytes;
  size_t parsed_size = 0;
  std::string_view command = line;
  TextCommand text(command);
  WriteBuffer output(memory);
  if (text.command.request.op == Op::Get && is_mergeable_get(text.exchanges.front())) {
    write_get_line(text.exchanges, false, output);
  } else {
    codec.write(text.exchanges.front(), output);
  }
  output.clear();
  for (Exchange& exchange : text.exchanges) {
    for (;; received_size = std::min(bytes.size(), received_size + step)) {
      ReplyRun run(memory, bytes.substr(parsed_size, received_size - parsed_size));
      const Result result = codec.parse(run, exchange);
      parsed_size = received_size - run.input.size();
      if (result == Result::Done) break;
      if (result == Result::ProtocolError) return client_bytes + "protocol error";
      if (received_size == bytes.size()) return client_bytes + "...";
    }
    text.write_reply(exchange, output);
    drain_buffer(output, client_bytes);
  }
  return parsed_size == bytes.size() ? client_bytes
                                     : client_bytes + "+" + std::string(bytes.substr(parsed_size));
}

void expect_client_bytes(const std::string& command, const std::string& bytes,
                         const std::string& expected) {
  SCOPED_TRACE(command + " answered by " + escape_bytes(bytes.substr(0, 100)));
  for (size_t offset = 0; offset <= bytes.size(); ++offset) {
    ASSERT_EQ(relay_replies(command + "\n", bytes, offset, bytes.size()), expected)
        << "split at " << offset;
  }
  ASSERT_EQ(relay_replies(command + "\n", bytes, 0, 1), expected);
}

void expect_relayed(const std::string& command, const std::string& bytes) {
  expect_client_bytes(command, bytes, bytes);
}

TEST(NodeReplies, ValidRepliesAreRelayed) {
  expect_relayed("get a ab b c", "VALUE ab 1 5\r\nEND\r\n\r\nVALUE b 0 0\r\n\r\nEND\r\n");
  expect_relayed("gets a b", "VALUE b 4294967295 1 18446744073709551615\r\nx\r\nEND\r\n");
  expect_relayed("get a b", "END\r\n");
  expect_relayed("mg a v f c s t l h", "VA 1 f1 c2 s1 t-1 l4 h1 Z X\r\nx\r\n");
  expect_relayed("me a", "ME a exp=-1 la=2\r\n");
  expect_relayed("stats items", "STAT a 1\r\nSTAT b 2\r\nEND\r\n");
  expect_relayed("stats items", "END\r\n");
  for (const char* reply_line : {"STORED\r\n", "NOT_STORED\r\n", "EXISTS\r\n", "NOT_FOUND\r\n"}) {
    expect_relayed("cas a 0 0 0 1", reply_line);
  }
  expect_client_bytes("delete a", "HD\r\nNF\r\n", "DELETED\r\n+NF\r\n");
  expect_client_bytes("incr a 1", "VA 2\r\n10\r\n", "10\r\n");
}

TEST(NodeReplies, ErrorCompletesOnlyKeysOfItsRequestLine) {
  expect_client_bytes("get a b c", "SERVER_ERROR out of memory\r\nEN\r\n",
                      "SERVER_ERROR out of memory\r\n+EN\r\n");
  expect_relayed("set a 0 0 0", "SERVER_ERROR object too large for cache\r\n");
}

TEST(NodeReplies, ValueOverMemoryLimitIsSkipped) {
  expect_client_bytes("mg a v", "VA 9000\r\n" + std::string(9000, 'x') + "\r\nEN\r\n",
                      "SERVER_ERROR out of memory writing get response\r\n+EN\r\n");
}

TEST(NodeReplies, IncompleteReplyNeedsMoreInput) {
  expect_client_bytes("get a", "VALUE a 0 1\r\nx\r\nEND\r", "...");
  expect_client_bytes("mg a v", "VA 4\r\nx\r\n", "...");
}

TEST(NodeReplies, MalformedReplyIsProtocolError) {
  for (const char* bytes :
       {"VALUE b 0 1\r\nx\r\nEND\r\n", "VALUE a 0 1\r\nxy\r\nEND\r\n", "VALUE a 0 -1\r\n",
        "VALUE a 0 2000000000\r\n", "VALUE a 0 1\r\nx\r\nVALUE a 0 1\r\n", "VALUE a 0 1 \r\n",
        "VALUE a 0 1 99999999999999999999\r\n", "END\n", "\r\n", "STORED\r\n", "EN\r\n"}) {
    expect_client_bytes("get a", bytes, "protocol error");
  }
  expect_client_bytes("gets a", "VALUE a 0 1\r\nx\r\nEND\r\n", "protocol error");
  for (const char* bytes :
       {"HD\r\n", "VA\r\n", "VA 1f1\r\n", "VA 1 fx\r\n", "VA 1 Oa\r\n", "NS\r\n"}) {
    expect_client_bytes("mg a v", bytes, "protocol error");
  }
  expect_client_bytes("set a 0 0 0", "VA 1\r\nx\r\n", "protocol error");
  expect_client_bytes("delete a", std::string(800, 'x'), "protocol error");
}

TEST(DerivedKeys, MatchStoredFormat) {
  EXPECT_EQ(make_derived_key("user:1", KeyKind::Replica, '2').view(), "user:1~mcs~c2");
  EXPECT_EQ(make_derived_key(std::string(243, 'k'), KeyKind::Lease).view(),
            std::string(243, 'k') + "~mcs~l0");
  // The digits are XXH3-128 of the key.
  EXPECT_EQ(make_derived_key(std::string(244, 'k'), KeyKind::Lease).view(),
            std::string(64, 'k') + "5813812246c0f89fa9403476e3937acd~mcs~L0");
  EXPECT_EQ(make_derived_key("a b", KeyKind::Replica, '1').view(),
            "a_be932d71afddc92588044f8a624582c4c~mcs~C1");
}

TEST(DerivedKeys, AreValidUniqueAndDisjointFromClientKeys) {
  std::set<std::string> unique_keys;
  for (size_t size = 1; size <= kMaxKeySize; ++size) {
    for (const char last : {'k', '_', ' ', '\n', '\0'}) {
      for (const KeyKind kind : {KeyKind::Alias, KeyKind::Replica}) {
        const Key key = make_derived_key(std::string(size - 1, 'k') + last, kind);
        ASSERT_TRUE(key.size() <= kMaxKeySize && is_text_key(key) && needs_alias(key));
        ASSERT_TRUE(unique_keys.emplace(key.view()).second) << key.view();
      }
    }
  }
  EXPECT_FALSE(needs_alias("a~mcs~c1x"));
}

TEST(DerivedKeys, TextKeyCheckCoversEveryByteAtEveryOffset) {
  for (int byte = 0; byte < 256; ++byte) {
    for (size_t offset = 0; offset < 19; ++offset) {
      std::string key(19, 'k');
      key[offset] = static_cast<char>(byte);
      ASSERT_EQ(is_text_key(key), byte != ' ' && byte != '\r' && byte != '\n' && byte != 0);
    }
  }
}

}  // namespace
}  // namespace mcsidecar
