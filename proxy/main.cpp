// Runs the action that the command line selects.
#include <exception>
#include <iostream>

#include "proxy/base/format.h"
#include "proxy/base/log.h"
#include "proxy/config/import_twemproxy.h"
#include "proxy/config/loader.h"
#include "proxy/config/local_address.h"
#include "proxy/config/scalars.h"
#include "proxy/engine/explain.h"
#include "proxy/server/command_line.h"
#include "proxy/server/discovery.h"
#include "proxy/server/probe.h"
#include "proxy/server/server.h"

namespace mcsidecar {
namespace {

void print_errors(const ErrorLines& lines) {
  for (const std::string& line : lines) std::cerr << line << '\n';
}

void print_output(std::string_view text) {
  if (!(std::cout << text << std::flush))
    throw std::runtime_error("cannot write to standard output");
}

void throw_if_failed(const std::expected<void, std::string>& result) {
  if (!result) throw std::runtime_error(result.error());
}

LoadResult load_selected_config(const CommandLineOptions& options) {
  if (options.nodes.empty()) return load_config(options.file, options.overrides);
  return {.config = make_config_for_nodes(options.nodes, options.overrides)};
}

int run_import(const CommandLineOptions& options) {
  const auto imported = import_twemproxy(options.file, options.pool_name);
  print_errors(imported ? imported->warnings : imported.error());
  if (!imported) return EXIT_FAILURE;
  print_output(imported->yaml);
  return EXIT_SUCCESS;
}

int run_check_or_explain(const CommandLineOptions& options) {
  const ConfigResult config = load_selected_config(options).config;
  if (!config) {
    print_errors(config.error());
    return EXIT_FAILURE;
  }
  if (options.action == CommandLineOptions::Action::Check) {
    print_output(format_string("{}: ok\n", options.file));
  } else {
    configure_logging({.level = LogLevel::Warning});
    print_output(explain(discover_nodes_once(*config), options.key));
  }
  return EXIT_SUCCESS;
}

int run_server(const CommandLineOptions& options) {
  const LoadResult loaded = load_selected_config(options);
  if (!loaded.config) {
    // Through the log queue, so that a blocked standard error cannot prevent the exit.
    for (const std::string& line : loaded.config.error()) log_plain_line(line);
    return EXIT_FAILURE;
  }
  throw_if_failed(check_for_proxy_loop(*loaded.config));
  serve(*loaded.config, loaded.files, [&options] { return load_selected_config(options); });
  return EXIT_SUCCESS;
}

// Returns the exit status.
int run_action(const CommandLineOptions& options) {
  using enum CommandLineOptions::Action;
  switch (options.action) {
    case Serve: return run_server(options);
    case Check:
    case Explain: return run_check_or_explain(options);
    case ImportTwemproxy: return run_import(options);
    case Probe: throw_if_failed(probe_readiness(parse_address(options.probe_address)));
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace mcsidecar

int main(int argc, char** argv) {
  int exit_status = EXIT_FAILURE;
  try {
    const auto options = mcsidecar::parse_command_line(argc, argv);
    exit_status = options ? mcsidecar::run_action(*options) : options.error();
  } catch (const std::exception& error) {
    mcsidecar::log_plain_line(std::string("mcsidecar: ") + error.what());
  }
  mcsidecar::flush_log();
  return exit_status;
}
