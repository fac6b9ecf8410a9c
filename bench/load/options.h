// The load generator's command line. Every option is `--name value`.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace mcsidecar::bench {

enum class Protocol : uint8_t { Text, Meta, Binary };

struct Options {
  std::string server;
  Protocol protocol = Protocol::Text;
  uint32_t connections = 50;
  uint32_t pipeline = 1;
  uint32_t multiget = 1;
  uint32_t keys = 10000;
  uint32_t key_size = 20;
  uint32_t value_size = 273;
  std::string prefix = "key:";
  uint32_t families = 1;
  double zipf = 0;
  double sets = 0;
  uint32_t ttl = 0;
  double rate = 0;
  uint32_t reconnect = 0;
  double warmup = 0.2;
  double seconds = 1;
  uint32_t cpu_of = 0;
};

extern const char* const kUsage;

// Throws std::invalid_argument for an unknown option or a value out of range.
Options parse_options(std::span<char*> arguments);

}  // namespace mcsidecar::bench
