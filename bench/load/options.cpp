#include "bench/load/options.h"

#include <charconv>
#include <stdexcept>

namespace mcsidecar::bench {

const char* const kUsage = R"(Usage: mcload --server ADDRESS [--OPTION VALUE ...]

Stores every key, then sends requests and checks every byte of every reply. Prints its figures as
JSON, or exits 1 at the first wrong, missing or unexpected reply. A miss is a wrong reply.

  --server       127.x.x.x:PORT or unix:PATH
  --protocol     text, meta or binary (text)
  --connections  each has one batch of requests in flight (50)
  --pipeline     requests in a batch (1)
  --multiget     distinct keys in a read (1)
  --keys         how many keys exist (10000)
  --key-size     bytes, or more if the prefix needs it (20)
  --value-size   bytes (273)
  --prefix       the start of every key (key:)
  --families     above 1, keys start PREFIX0:, PREFIX1: and so on (1)
  --zipf         the exponent of key popularity; 0 is uniform (0)
  --sets         the share of requests that are sets (0)
  --ttl          of every set, in seconds (0)
  --rate         batches a second, arriving at random; 0 is as fast as replies come (0)
  --reconnect    1 opens a new connection for each batch (0)
  --warmup       seconds before measuring (0.2)
  --seconds      seconds measured (1)
  --cpu-of       the process whose CPU time is reported (mcload itself)
)";

namespace {

template <typename T>
void parse_number(const std::string& name, const std::string& text, T& out, T min, T max) {
  const char* end = text.data() + text.size();
  auto [parsed_end, error] = std::from_chars(text.data(), end, out);
  if (error != std::errc{} || parsed_end != end || !(out >= min && out <= max)) {
    throw std::invalid_argument(name + " takes a number from " + std::to_string(min) + " to " +
                                std::to_string(max));
  }
}

Protocol parse_protocol(const std::string& text) {
  if (text == "text") return Protocol::Text;
  if (text == "meta") return Protocol::Meta;
  if (text == "binary") return Protocol::Binary;
  throw std::invalid_argument("--protocol takes text, meta or binary");
}

void set_option(Options& options, const std::string& name, const std::string& text) {
  auto parse_in_range = [&]<typename T>(T& out, auto min, auto max) {
    parse_number<T>(name, text, out, min, max);
  };
  if (name == "--server") return void(options.server = text);
  if (name == "--prefix") return void(options.prefix = text);
  if (name == "--protocol") return void(options.protocol = parse_protocol(text));
  if (name == "--connections") return parse_in_range(options.connections, 1, 100'000);
  if (name == "--pipeline") return parse_in_range(options.pipeline, 1, 10'000);
  if (name == "--multiget") return parse_in_range(options.multiget, 1, 100'000);
  if (name == "--keys") return parse_in_range(options.keys, 1, 10'000'000);
  if (name == "--key-size") return parse_in_range(options.key_size, 1, 250);
  if (name == "--value-size") return parse_in_range(options.value_size, 0, 1 << 27);
  if (name == "--families") return parse_in_range(options.families, 1, 100'000);
  if (name == "--zipf") return parse_in_range(options.zipf, 0, 2);
  if (name == "--sets") return parse_in_range(options.sets, 0, 1);
  if (name == "--ttl") return parse_in_range(options.ttl, 0, 30 * 24 * 3600);
  if (name == "--rate") return parse_in_range(options.rate, 0, 10'000'000);
  if (name == "--reconnect") return parse_in_range(options.reconnect, 0, 1);
  if (name == "--warmup") return parse_in_range(options.warmup, 0, 3600);
  if (name == "--seconds") return parse_in_range(options.seconds, 0.01, 3600);
  if (name == "--cpu-of") return parse_in_range(options.cpu_of, 1, 1 << 22);
  throw std::invalid_argument("unknown option " + name);
}

}  // namespace

Options parse_options(std::span<char*> arguments) {
  if (arguments.size() % 2 != 0) throw std::invalid_argument("every option takes a value");
  Options options;
  for (size_t i = 0; i < arguments.size(); i += 2) {
    set_option(options, arguments[i], arguments[i + 1]);
  }
  if (options.server.empty()) throw std::invalid_argument("--server is required");
  if (options.multiget > 1 && options.multiget > options.keys / 2) {
    throw std::invalid_argument("--keys must be at least twice --multiget");
  }
  return options;
}

}  // namespace mcsidecar::bench
