#include "tests/allocation/workload.h"

#include "proxy/base/format.h"
#include "tests/unit/support/packets.h"

namespace mcsidecar {

namespace {

constexpr size_t kHitsPerBurst = 4;
const Packet kNoOp{.opcode = 0x0a};

std::string make_text_burst(const std::string& key, const std::string& value) {
  return format_string(
      "set {0} 0 600 {2}\r\n{1}\r\nget {0}\r\ngets {0}x {0} {0}y {0}\r\ngat 60 {0}\r\n"
      "add {0}n 0 0 1 noreply\r\n1\r\nincr {0}n 1\r\ndelete {0}\r\nget {0}\r\nmn\r\n",
      key, value, value.size());
}

std::string make_meta_burst(const std::string& key, const std::string& value) {
  return format_string(
      "ms {0} {2} T600\r\n{1}\r\nmg {0} v\r\nmg {0}x v q\r\nmg {0} v q k O1\r\nmg {0} v c t\r\n"
      "mg {0} v T60\r\nma {0}n N0 v\r\nmd {0} q\r\nmg {0} v\r\nmn\r\n",
      key, value, value.size());
}

std::string make_binary_burst(const std::string& key, const std::string& value) {
  std::string bytes =
      Packet{.opcode = 0x01, .extras = encode_big_endian(600, 8), .key = key, .value = value}
          .encode_request();
  for (const uint8_t get : {0x00, 0x09, 0x0c, 0x0d}) {
    bytes += Packet{.opcode = get, .key = key}.encode_request();
    bytes += Packet{.opcode = get, .key = key + "x"}.encode_request();
  }
  return bytes + Packet{.opcode = 0x04, .key = key}.encode_request() + kNoOp.encode_request();
}

std::string make_value(size_t client) {
  constexpr std::array<size_t, 4> kSizes{10, 300, 3000, 9000};
  return "<" + std::string(kSizes[client % kSizes.size()], 'v') + ">";
}

size_t count_occurrences(std::string_view text, std::string_view substring) {
  size_t count = 0;
  for (size_t offset = 0; (offset = text.find(substring, offset)) != std::string_view::npos;
       ++offset)
    ++count;
  return count;
}

// One client misses, and another waits until the first stores the value.
void run_refill(ClientGroup& clients, const std::string& key) {
  clients.send(0, "get " + key + "\r\n");
  EXPECT_EQ(clients.receive(0, "END\r\n"), "END\r\n");
  clients.send(1, "get " + key + "\r\n");
  clients.send(0, "set " + key + " 0 600 1\r\nv\r\n");
  EXPECT_EQ(clients.receive(0, "\r\n"), "STORED\r\n");
  clients.receive(1, "END\r\n");
}

}  // namespace

std::string make_workload_config(const std::string& nodes, RouteSettings route) {
  return format_string(
      "pools: {{main: {{timeout: 30s, nodes: [{}]}}}}\nroutes: [{{prefix: '', {}}}]", nodes, route);
}

void run_workload_round(ClientGroup& clients, int round, size_t count) {
  constexpr std::array kBursts{make_text_burst, make_meta_burst, make_binary_burst};
  for (size_t client = 0; client < count; ++client) {
    const std::string key =
        format_string("a:key:too:long:for:a:small:string:{:06}:{}", round, client);
    clients.send(client, kBursts[client % 3](key, make_value(client)));
  }
  for (size_t client = 0; client < count; ++client) {
    const std::string replies =
        clients.receive(client, client % 3 == 2 ? kNoOp.encode_response() : "MN\r\n");
    ASSERT_EQ(count_occurrences(replies, make_value(client)), kHitsPerBurst)
        << replies.substr(0, 200);
    ASSERT_EQ(count_occurrences(replies, "ERROR"), 0U);
  }
  run_refill(clients, format_string("a:key:that:is:refilled:{:06}", round));
}

}  // namespace mcsidecar
