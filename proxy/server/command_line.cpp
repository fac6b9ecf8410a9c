// CLI11 is slow to compile, so this is the only file that includes it.
#include "proxy/server/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace mcsidecar {
namespace {

constexpr int kUsageExitStatus = 2;

void add_source_options(CLI::App& app, CommandLineOptions& options) {
  CLI::Option* config = app.add_option("-c,--config", options.file, "The configuration file");
  config->type_name("FILE");
  app.add_option("--node", options.nodes,
                 "A memcached node, instead of a file; repeat for each node")
      ->type_name("ADDR")
      ->allow_extra_args(app.get_parent() == nullptr)  // A subcommand has its own arguments.
      ->excludes(config);
  app.add_option("--zone", options.overrides.zone, "The zone this sidecar runs in")
      ->type_name("NAME");
}

CLI::App& add_action(CLI::App& app, CommandLineOptions& options, CommandLineOptions::Action action,
                     const char* name, const char* description) {
  return *app.add_subcommand(name, description)->callback([&options, action] {
    options.action = action;
  });
}

}  // namespace

std::expected<CommandLineOptions, int> parse_command_line(int argc, const char* const* argv) {
  using enum CommandLineOptions::Action;
  CommandLineOptions options;
  CLI::App app("A memcached proxy that runs beside each app server.", "mcsidecar");
  app.set_version_flag("-V,--version", "mcsidecar " MCSIDECAR_VERSION);
  app.footer("ADDR is HOST:PORT, [IPV6]:PORT or unix:PATH. Options override the file.");
  app.require_subcommand(0, 1);
  add_source_options(app, options);
  app.add_option("--listen", options.overrides.listen,
                 "Where to accept clients (default: port 11211 on loopback)")
      ->type_name("ADDR");
  app.add_option("--admin", options.overrides.admin,
                 "Where to serve the status page, metrics and health checks (default: nowhere)")
      ->type_name("ADDR");
  app.add_flag("--allow-unauthenticated", options.overrides.allow_unauthenticated,
               "Listen beyond loopback although clients need no password");

  add_action(app, options, Check, "check", "Report every error in a configuration file")
      .add_option("FILE,-c,--config", options.file, "The configuration file")
      ->type_name("")
      ->required();

  CLI::App& explain =
      add_action(app, options, Explain, "explain", "Show a key's route, patterns and nodes");
  add_source_options(explain, options);
  explain.add_option("KEY", options.key, "The key, as a client sends it")->required();

  CLI::App& import = add_action(app, options, ImportTwemproxy, "import-twemproxy",
                                "Print the equivalent of a twemproxy configuration");
  import.add_option("FILE", options.file, "The nutcracker.yml file")->required();
  import
      .add_option("--pool", options.pool_name,
                  "The pool to import (default: the first memcached one)")
      ->type_name("NAME");

  add_action(app, options, Probe, "probe", "Exit with 0 if a running sidecar is ready")
      .add_option("--admin", options.probe_address,
                  "Its admin port (default: " + options.probe_address + ")")
      ->type_name("ADDR");

  try {
    app.parse(argc, argv);
    if (options.action == Probe && !options.overrides.admin.empty()) {
      throw CLI::ValidationError("Give --admin after probe");
    }
    if (options.action != Probe && options.file.empty() == options.nodes.empty()) {
      throw CLI::ValidationError("Give either --config FILE or --node HOST:PORT");
    }
  } catch (const CLI::ParseError& error) {
    return std::unexpected(app.exit(error) == 0 ? 0 : kUsageExitStatus);
  }
  return options;
}

}  // namespace mcsidecar
