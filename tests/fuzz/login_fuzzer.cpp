// A client's login, in text and with SASL, through a session.
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {

namespace {

constexpr const char* kPassword = "secret";

std::shared_ptr<const CompiledConfig> make_config_with_user() {
  Config config = compile_config("pools: {main: {nodes: [a:1]}}")->config;
  config.users.push_back({"app", Secret(kPassword)});
  return std::make_shared<const CompiledConfig>(std::move(config));
}

uint64_t get_request_count(const EngineHarness& harness) {
  return harness.shared_state.get_totals()[static_cast<size_t>(ClientStat::Requests)];
}

}  // namespace

void fuzz_input(std::string_view input) {
  static EngineHarness harness(make_config_with_user());
  const std::string bytes = expand_runs(input);
  const uint64_t initial_count = get_request_count(harness);
  check_session(harness, bytes);
  require_property(get_request_count(harness) == initial_count || bytes.contains(kPassword),
                   "no command runs without the password");
}

}  // namespace mcsidecar
