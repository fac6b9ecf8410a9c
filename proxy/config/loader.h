// Converts a YAML file, or the command line, into a validated Config. It opens no socket and
// resolves no name. Invalid input is returned as errors, never thrown.
#pragma once

#include <expected>
#include <string>
#include <vector>

#include "proxy/config/config.h"
#include "proxy/config/error_collector.h"
#include "proxy/config/source_file.h"

namespace mcsidecar {

// Settings from the command line. Each one that is not empty or false replaces the file's value.
struct ConfigOverrides {
  std::vector<std::string> listen;
  std::string zone;
  std::vector<std::string> admin;
  bool allow_unauthenticated = false;
};

using ConfigResult = std::expected<Config, ErrorLines>;

struct LoadResult {
  ConfigResult config;
  // The files to watch, even after a failure: the configuration file, then those that it names.
  std::vector<SourceFile> files;
};

LoadResult load_config(const std::string& path, const ConfigOverrides& overrides = {});

// `file_name` is used only in error messages.
ConfigResult parse_config(const std::string& text, const std::string& file_name = "config",
                          const ConfigOverrides& overrides = {});

// A configuration with one pool, "main", of the addresses in `nodes`.
ConfigResult make_config_for_nodes(const std::vector<std::string>& nodes,
                                   const ConfigOverrides& overrides = {});

}  // namespace mcsidecar
