#include <array>

#include "proxy/protocol/binary_support.h"
#include "proxy/protocol/node/binary_node_codec.h"
#include "proxy/protocol/node/text_node_codec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/command_parser.h"
#include "tests/unit/support/fake_transport.h"

namespace mcsidecar {

namespace {

using Result = NodeCodec::Result;

constexpr size_t kCommandCount = 3;
constexpr size_t kMaxRetainedSize = 1024 + sizeof(binary::Header);
constexpr size_t kMemoryLimit = 32 << 10;
constexpr std::array<std::string_view, 16> kCommands{
    "get k\n",    "gets k\n",           "get k kk j\n", "gat 1 k\n",
    "mg k v\n",   "mg k f c s t l h\n", "touch k 1\n",  "set k 0 0 0\n",
    "ms k 0 c\n", "delete k\n",         "incr k 1\n",   "ma k v t\n",
    "me k\n",     "flush_all\n",        "stats\n",      "mg k v N1\n"};

// Parses a node's bytes, `step` at a time, and encodes the replies for a client.
class NodeCodecHarness {
 public:
  NodeCodecHarness(std::string_view bytes, size_t step, bool is_binary)
      : bytes_(bytes), step_(step), is_binary_(is_binary) {}

  std::string run_commands(std::string_view commands) {
    while (!commands.empty()) {
      TextCommand text(commands);
      const Request& request = text.command.request;
      if (is_binary_ && !check_binary_support(request, request.requested_fields)) continue;
      write_requests(text);
      for (Exchange& exchange : text.exchanges) {
        const Result result = parse_reply(exchange);
        if (result == Result::ProtocolError) return client_bytes_ + "protocol error";
        if (result == Result::NeedMore) return client_bytes_;
        write_reply(text, exchange);
      }
    }
    return client_bytes_;
  }

 private:
  void write_requests(TextCommand& text) {
    WriteBuffer ignored(unlimited_memory_);
    if (!is_binary_ && text.command.request.op == Op::Get &&
        is_mergeable_get(text.exchanges.front())) {
      return write_get_line(text.exchanges, false, ignored);
    }
    for (Exchange& exchange : text.exchanges) get_node_codec().write(exchange, ignored);
  }

  NodeCodec& get_node_codec() {
    return is_binary_ ? static_cast<NodeCodec&>(binary_codec_) : text_codec_;
  }

  Result parse_reply(Exchange& exchange) {
    for (;; received_size_ = std::min(bytes_.size(), received_size_ + step_)) {
      ReplyRun run(memory_, bytes_.substr(parsed_size_, received_size_ - parsed_size_));
      const Result result = get_node_codec().parse(run, exchange);
      parsed_size_ = received_size_ - run.input.size();
      require_property(memory_.used() <= kMemoryLimit, "a node cannot exceed the memory limit");
      if (result != Result::NeedMore) return result;
      require_property(
          exchange.wire.reply_format == ReplyFormat::Stats || run.input.size() < kMaxRetainedSize,
          "an unterminated line is not retained");
      if (received_size_ == bytes_.size()) return result;
    }
  }

  void write_reply(TextCommand& text, Exchange& exchange) {
    const Reply& reply = exchange.reply();
    if (reply.ok() && exchange.request().is_read() && exchange.request().requests(kValue)) {
      require_property((reply.present_fields & kValue) != 0 && reply.value.size() == reply.size,
                       "a hit has its complete value");
    }
    // Forwarded bytes keep a node's leading zeros, and whether they are forwarded depends on
    // splits.
    exchange.mutable_reply();
    WriteBuffer output(unlimited_memory_);
    text.write_reply(exchange, output);
    drain_buffer(output, client_bytes_);
    exchange.set_reply({});
  }

  std::string_view bytes_;
  size_t step_;
  bool is_binary_;
  size_t received_size_ = 0;
  size_t parsed_size_ = 0;
  MemoryPool memory_{kMemoryLimit};
  MemoryPool unlimited_memory_{SIZE_MAX};
  TextNodeCodec text_codec_{memory_};
  BinaryNodeCodec binary_codec_{memory_};
  std::string client_bytes_;
};

}  // namespace

void check_node_replies(std::string_view input, bool is_binary) {
  if (input.size() <= kCommandCount) return;
  std::string commands;
  for (const char choice : input.substr(0, kCommandCount)) {
    commands += kCommands[static_cast<uint8_t>(choice) % kCommands.size()];
  }
  const std::string bytes = expand_runs(input.substr(kCommandCount));
  const std::string expected =
      NodeCodecHarness(bytes, bytes.size(), is_binary).run_commands(commands);
  for (const size_t step : {1 + bytes.size() / 512, 7 + bytes.size() / 64}) {
    require_equal(expected, NodeCodecHarness(bytes, step, is_binary).run_commands(commands),
                  "results do not depend on splits");
  }
}

}  // namespace mcsidecar
