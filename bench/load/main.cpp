#include <sys/prctl.h>

#include <cstdio>
#include <ctime>
#include <print>
#include <stdexcept>

#include "bench/load/load_generator.h"

namespace mcsidecar::bench {
namespace {

double read_clock_seconds(clockid_t clock) {
  timespec time{};
  check_syscall(clock_gettime(clock, &time), "clock_gettime");
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

void run_measurement(const Options& options) {
  clockid_t cpu_clock = 0;  // Process id 0 is this process.
  if (clock_getcpuclockid(static_cast<pid_t>(options.cpu_of), &cpu_clock) != 0) {
    throw std::invalid_argument("--cpu-of names no process");
  }
  // The default slack of 50 microseconds would cluster a fixed rate's arrivals.
  check_syscall(prctl(PR_SET_TIMERSLACK, 1), "prctl");

  LoadGenerator generator(options);
  generator.store_keys();
  generator.connect_all();
  generator.run(options.warmup);
  double start_time = read_clock_seconds(CLOCK_MONOTONIC);
  double cpu_before = read_clock_seconds(cpu_clock);
  LoadStats stats = generator.run(options.seconds);
  double cpu = read_clock_seconds(cpu_clock) - cpu_before;
  double seconds = read_clock_seconds(CLOCK_MONOTONIC) - start_time;
  if (stats.latency.total() == 0) throw std::runtime_error("the run was too short for one batch");

  auto get_latency_us = [&](double fraction) {
    return static_cast<double>(stats.latency.get_quantile(fraction)) / 1e3;
  };
  std::printf(R"({"keys": %lu, "seconds": %.6f, "cpu_seconds": %.6f, "p50_us": %.1f, )"
              R"("p90_us": %.1f, "p99_us": %.1f, "p999_us": %.1f, "max_us": %.1f})"
              "\n",
              stats.keys, seconds, cpu, get_latency_us(0.5), get_latency_us(0.9),
              get_latency_us(0.99), get_latency_us(0.999), get_latency_us(1));
}

}  // namespace
}  // namespace mcsidecar::bench

int main(int argc, char** argv) {
  using namespace mcsidecar::bench;
  try {
    if (argc == 2 && std::string_view(argv[1]) == "--help") {
      std::fputs(kUsage, stdout);
      return 0;
    }
    run_measurement(parse_options({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mcload: %s\n", error.what());
    return 1;
  }
}
