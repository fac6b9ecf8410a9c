// Parses the command line.
#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <vector>

#include "proxy/config/loader.h"

namespace mcsidecar {

struct CommandLineOptions {
  enum class Action : uint8_t { Serve, Check, Explain, ImportTwemproxy, Probe };

  Action action = Action::Serve;
  std::string file;
  std::vector<std::string> nodes;  // If not empty, used instead of `file`.
  ConfigOverrides overrides;
  std::string key;        // For Explain.
  std::string pool_name;  // For ImportTwemproxy.
  std::string probe_address = "127.0.0.1:9151";
};

// If it prints the help, the version or a usage error, it returns the exit status as the error.
std::expected<CommandLineOptions, int> parse_command_line(int argc, const char* const* argv);

}  // namespace mcsidecar
