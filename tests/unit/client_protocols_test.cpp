// Sends each sample through a session: split in two at every offset, then one byte at a time.
#include <gtest/gtest.h>

#include "tests/unit/support/engine_harness.h"
#include "tests/unit/support/packets.h"

namespace mcsidecar {
namespace {

using namespace std::string_literals;

const std::string kClosed = "(closed)";
const std::string kBadFormat = "CLIENT_ERROR bad command line format\r\n";
const std::string kMaxSizeKey(250, 'k');

// The node initially has key "k" with value "41", flags 7 and CAS 1.
std::string run_session(const std::vector<std::string_view>& fragments) {
  static const auto kConfig = compile_config("pools: {main: {nodes: [a:1]}}");
  EngineHarness harness(kConfig);
  harness.get_server("a").items.put("k", "41", 7);
  FakeTransport& client = harness.connect_client();
  for (const std::string_view fragment : fragments) harness.send(client, fragment);
  harness.advance_time(10ms);
  EXPECT_EQ(harness.get_server("a").bad_request_count, 0U);
  return client.written + (client.is_closed() ? kClosed : "");
}

void expect_replies(std::string_view input, const std::string& expected) {
  SCOPED_TRACE(escape_bytes(input.substr(0, 100)));
  const size_t step = 1 + input.size() / 1000 * 100;  // Only the samples of size limits are long.
  std::vector<std::string_view> small_fragments;
  for (size_t offset = 0; offset < input.size(); offset += step) {
    ASSERT_EQ(run_session({input.substr(0, offset), input.substr(offset)}), expected)
        << "split at " << offset;
    small_fragments.push_back(input.substr(offset, step));
  }
  ASSERT_EQ(run_session(small_fragments), expected);
}

TEST(TextProtocol, Reads) {
  expect_replies("get k\r\n", "VALUE k 7 2\r\n41\r\nEND\r\n");
  expect_replies("gets  j k  k \n", "VALUE k 7 2 1\r\n41\r\nVALUE k 7 2 1\r\n41\r\nEND\r\n");
  expect_replies("gat 9 k j\r\ngats 9 j\r\n", "VALUE k 7 2\r\n41\r\nEND\r\nEND\r\n");
  expect_replies("touch k 9\r\ntouch j 9\r\n", "TOUCHED\r\nNOT_FOUND\r\n");
  expect_replies("get " + kMaxSizeKey + "\r\n", "END\r\n");
}

TEST(TextProtocol, Writes) {
  expect_replies("set j 4294967295 0 5\r\n\r\n\0\r\n\r\nget j\r\n"s,
                 "STORED\r\nVALUE j 4294967295 5\r\n\r\n\0\r\n\r\nEND\r\n"s);
  expect_replies("add k 0 0 0\r\n\r\nreplace j 0 0 0\r\n\r\n", "NOT_STORED\r\nNOT_STORED\r\n");
  expect_replies("append k 0 0 1 noreply\r\n2\r\nprepend k 0 0 1\r\n1\r\ndecr k 2\r\n",
                 "STORED\r\n1410\r\n");
  expect_replies("cas k 0 0 1 1\r\nx\r\ncas k 0 0 1 1\r\ny\r\ncas j 0 0 1 1\r\nz\r\n",
                 "STORED\r\nEXISTS\r\nNOT_FOUND\r\n");
  expect_replies("delete k 0\r\ndelete noreply\r\nincr k 1\r\n",
                 "DELETED\r\nNOT_FOUND\r\nNOT_FOUND\r\n");
  expect_replies("flush_all noreply\r\nget k\r\nquit\r\nversion\r\n", "END\r\n" + kClosed);
}

TEST(TextProtocol, InvalidInputReturnsErrorAndKeepsConnectionOpen) {
  expect_replies("\r\nGET k\r\nget\r\nset k 0 0\r\nmn\r\n",
                 "ERROR\r\nERROR\r\nERROR\r\nERROR\r\nMN\r\n");
  expect_replies("get k " + kMaxSizeKey + "k\r\nmn\r\n", kBadFormat + "MN\r\n");
  expect_replies("set k 0 0 -1\r\nmn\r\n", kBadFormat + "MN\r\n");
  expect_replies("set k 0 0 1\r\nxyz\r\nincr k 1\r\n",
                 "CLIENT_ERROR bad data chunk\r\nERROR\r\n42\r\n");
  expect_replies("incr k 18446744073709551616\r\n",
                 "CLIENT_ERROR invalid numeric delta argument\r\n");
  expect_replies("GET / HTTP/1.1\r\nmn\r\n", kClosed);
}

TEST(TextProtocol, LineLimitIsIndependentOfFragmentation) {
  const std::string too_long_error = "CLIENT_ERROR line too long\r\n" + kClosed;
  expect_replies("mn" + std::string(16'381, ' ') + "\r\n", "MN\r\n");
  expect_replies("mn" + std::string(16'382, ' ') + "\r\n", too_long_error);
  expect_replies(std::string(20'000, 'x'), too_long_error);
  expect_replies("get" + std::string(20'000, ' ') + "j\r\n", "END\r\n");
}

TEST(MetaProtocol, Commands) {
  expect_replies("mg k s v Oab f k c t\r\n", "VA 2 s2 Oab f7 kk c1 t-1\r\n41\r\n");
  expect_replies("mg j v q\r\nmg j\r\nmg k q\r\nmn\r\n", "EN\r\nHD\r\nMN\r\n");
  expect_replies("ms j 2 F3 T9 c\r\nhi\r\nmg j f t\r\n", "HD c1\r\nHD f3 t9\r\n");
  expect_replies("ms k 1 ME q\r\nx\r\nms k 1 C9\r\nx\r\nmd k q\r\nmd k\r\n", "NS\r\nEX\r\nNF\r\n");
  expect_replies("ma k MD D2 v\r\nma j N0 J5 v\r\n", "VA 2\r\n39\r\nVA 1\r\n5\r\n");
  expect_replies("ms YSANCg== 1 b\r\nx\r\nmg YSANCg== b k v\r\n",
                 "HD\r\nVA 1 kYSANCg== b\r\nx\r\n");
}

TEST(MetaProtocol, InvalidInputReturnsErrorAndSkipsValue) {
  expect_replies("mg k v v\r\nmg k ! q\r\n",
                 "CLIENT_ERROR duplicate flag\r\nCLIENT_ERROR invalid flag\r\n");
  expect_replies("ms k 2 MX\r\nmn\r\nmn\r\n", "CLIENT_ERROR invalid mode for ms M token\r\nMN\r\n");
  expect_replies("mg k O" + std::string(32, 'o') + "\r\n",
                 "CLIENT_ERROR opaque token too long\r\n");
  expect_replies("mg ! b\r\n", "CLIENT_ERROR error decoding key\r\n");
}

TEST(TextProtocol, KeyWithDerivedSuffixIsEchoedUnchanged) {
  expect_replies("set k~mcs~c1 0 0 1\r\nx\r\nget k~mcs~c1\r\nmg k~mcs~c1 k\r\n",
                 "STORED\r\nVALUE k~mcs~c1 0 1\r\nx\r\nEND\r\nHD kk~mcs~c1\r\n");
}

const Packet kNoOp{.opcode = 0x0a};

TEST(BinaryProtocol, Reads) {
  const std::string flags = encode_big_endian(7, 4);
  expect_replies(Packet{.key = "k"}.encode_request() + Packet{.key = "j"}.encode_request(),
                 Packet{.cas = 1, .extras = flags, .value = "41"}.encode_response() +
                     Packet{.status = 1, .value = "Not found"}.encode_response());
  expect_replies(Packet{.opcode = 0x0d, .key = "j"}.encode_request() +
                     Packet{.opcode = 0x0d, .key = "k"}.encode_request() + kNoOp.encode_request(),
                 Packet{.opcode = 0x0d, .cas = 1, .extras = flags, .key = "k", .value = "41"}
                         .encode_response() +
                     kNoOp.encode_response());
}

TEST(BinaryProtocol, Writes) {
  const std::string extras = encode_big_endian(3, 4) + encode_big_endian(0, 4);
  for (const std::string& key : {"j"s, "a b\r\n\0"s, std::string(250, ' ')}) {
    expect_replies(
        Packet{.opcode = 0x11, .extras = extras, .key = key, .value = "hi"}.encode_request() +
            Packet{.key = key}.encode_request(),
        Packet{.cas = 1, .extras = encode_big_endian(3, 4), .value = "hi"}.encode_response());
  }
  expect_replies(
      Packet{.opcode = 2, .extras = extras, .key = "k"}.encode_request(),
      Packet{.opcode = 2, .status = 2, .value = "Data exists for key."}.encode_response());
  expect_replies(
      Packet{.opcode = 5, .extras = encode_big_endian(2, 8) + std::string(12, '\0'), .key = "k"}
          .encode_request(),
      Packet{.opcode = 5, .cas = 2, .value = encode_big_endian(43, 8)}.encode_response());
}

TEST(BinaryProtocol, SkipsUnknownCommandAndClosesOnMalformedPacket) {
  expect_replies(
      Packet{.opcode = 0x7f, .key = "k", .value = "body"}.encode_request() + kNoOp.encode_request(),
      Packet{.opcode = 0x7f, .status = 0x81, .value = "Unknown command"}.encode_response() +
          kNoOp.encode_response());
  const std::string error_response =
      Packet{.status = 4, .value = "Invalid arguments"}.encode_response();
  expect_replies(Packet{.key = "k", .value = "x"}.encode_request() + kNoOp.encode_request(),
                 error_response + kClosed);
  expect_replies(Packet{.key = kMaxSizeKey + "k"}.encode_request(), error_response + kClosed);
  expect_replies(kNoOp.encode_request() + kNoOp.encode_response(),
                 kNoOp.encode_response() + kClosed);
}

}  // namespace
}  // namespace mcsidecar
