// Command line of the simulation. See docs/testing.md.
#include <malloc.h>

#include <iostream>
#include <iterator>
#include <map>
#include <print>

#include "proxy/base/string_util.h"
#include "tests/sim/checks.h"

namespace mcsidecar::sim {

namespace {

constexpr std::string_view kUsage =
    "usage: simulate FIRST COUNT   run COUNT seeds, from FIRST\n"
    "       simulate SEED          replay one seed, with a trace\n"
    "       simulate model         execute the commands on standard input with a model node\n";
// With at least this many seeds, a checker that has no case to check is a failure.
constexpr uint64_t kMinSeedsForCoverage = 500;
constexpr size_t kMaxReportedFailures = 3;  // For each checker.

struct Totals {
  std::array<size_t, kCheckers.size()> case_counts{};
  std::map<std::string_view, size_t> failures;
  size_t operations = 0;
};

void run_seed(uint64_t seed, bool is_tracing, Totals& totals) {
  Simulation simulation(seed);
  simulation.clock.is_tracing = is_tracing;
  if (is_tracing) std::print("{}", simulation.scenario.describe());
  std::string_view stage = "protocol";
  try {
    simulation.run();
    totals.operations += simulation.operations.size();
    const History history(simulation);
    for (size_t index = 0; index < kCheckers.size(); ++index) {
      stage = kCheckers[index].name;
      totals.case_counts[index] += kCheckers[index].check(history);
    }
  } catch (const std::runtime_error& error) {
    if (++totals.failures[stage] > kMaxReportedFailures) return;
    std::println("seed {} violates \"{}\": {}", seed, stage, error.what());
    std::fflush(stdout);
  }
}

int run_seeds(uint64_t first_seed, uint64_t seed_count, bool is_tracing) {
  // Keep freed memory in the heap. Page faults on each new engine's tables would otherwise take
  // longer than the run.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  Totals totals;
  for (uint64_t seed = first_seed; seed < first_seed + seed_count; ++seed) {
    run_seed(seed, is_tracing, totals);
  }
  bool has_unused_checker = false;
  if (!is_tracing) {
    std::println("{} seeds, {} operations", seed_count, totals.operations);
    for (size_t index = 0; index < kCheckers.size(); ++index) {
      std::println("  {:<24} checked {}", kCheckers[index].name, totals.case_counts[index]);
      has_unused_checker |= totals.case_counts[index] == 0 && seed_count >= kMinSeedsForCoverage;
    }
  }
  for (const auto& [name, seeds] : totals.failures) std::println("FAILED {}: {}", name, seeds);
  if (has_unused_checker) std::println("FAILED: a checker had no case to check");
  return totals.failures.empty() && !has_unused_checker ? 0 : 1;
}

int serve_model_node() {
  const Clock clock;
  ModelNode node(clock, true, kDefaultItemSizeLimit);
  std::string input(std::istreambuf_iterator<char>(std::cin), {});
  std::cout << node.execute_commands(input);
  return 0;
}

int run_command(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 1 && arguments[0] == "model") return serve_model_node();
  const auto first_seed = arguments.empty() ? std::nullopt : parse_number<uint64_t>(arguments[0]);
  const auto seed_count =
      arguments.size() == 2 ? parse_number<uint64_t>(arguments[1]) : std::nullopt;
  if (first_seed && arguments.size() == 1) return run_seeds(*first_seed, 1, true);
  if (first_seed && seed_count) return run_seeds(*first_seed, *seed_count, false);
  std::cerr << kUsage;
  return 2;
}

}  // namespace

}  // namespace mcsidecar::sim

int main(int argc, char** argv) {
  try {
    return mcsidecar::sim::run_command({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
