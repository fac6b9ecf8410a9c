#include "tests/sim/scenario.h"

#include <numeric>
#include <stdexcept>

#include "proxy/base/hash.h"
#include "proxy/config/loader.h"
#include "tests/sim/simulation.h"

namespace mcsidecar::sim {

namespace {

constexpr auto kRouteKinds = std::to_array<RouteKind>({
    {.prefix = "plain:", .settings = "", .is_linearizable = true},
    {.prefix = "state:", .settings = "stampede: off, on_error: error", .is_linearizable = true},
    {.prefix = "jitter:", .settings = "ttl_jitter: 50%", .is_linearizable = true},
    {.prefix = "two:", .settings = "copies: 2", .max_read_lag = 1s},
    {.prefix = "three:", .settings = "copies: 3, ttl_jitter: 10%", .max_read_lag = 1s},
    {.prefix = "stale:",
     .settings = "stampede: {serve_stale: 2s, refresh_early: true}",
     .may_miss_stored_item = true,
     .short_ttl = 2},
    {.prefix = "hot:",
     .settings = "copies: 3, ttl_jitter: 10%, stampede: {serve_stale: 2s}",
     .max_read_lag = 1s,
     .may_miss_stored_item = true,
     .short_ttl = 2},
    {.prefix = "guard:",
     .settings = "stampede: {reject_stale_fills: true}",
     .may_reject_sets = true},
    {.prefix = "guard2:",
     .settings = "copies: 2, stampede: {reject_stale_fills: true}",
     .max_read_lag = 1s,
     .may_reject_sets = true},
    {.prefix = "early:",
     .settings = "stampede: {refresh_early: true}",
     .may_miss_stored_item = true,
     .short_ttl = 2},
    {.prefix = "near:", .settings = "near_cache: {max_age: 500ms, size: 64KiB}", .short_ttl = 2},
    {.prefix = "near3:",
     .settings = "copies: 3, near_cache: {max_age: 500ms, size: 2KiB}",
     .max_read_lag = 1s},
    {.prefix = "family:", .settings = "namespace: {segments: [1]}"},
    {.prefix = "family2:",
     .settings = "copies: 2, namespace: {segments: [1]}, near_cache: {max_age: 500ms, size: 64KiB}",
     .max_read_lag = 1s},
    {.prefix = "small:", .settings = "compress: {min_size: 64B}", .is_linearizable = true},
    {.prefix = "big:", .settings = "split: {max_size: 64KiB}", .is_linearizable = true},
    {.prefix = "big2:", .settings = "copies: 2, split: {max_size: 64KiB}", .max_read_lag = 1s},
    {.prefix = "secret:", .settings = "", .is_linearizable = true, .is_encrypted = true},
    {.prefix = "all:",
     .settings = "copies: 2, ttl_jitter: 10%, namespace: {segments: [1]}, compress: on, "
                 "split: {max_size: 64KiB}, near_cache: {max_age: 500ms, size: 64KiB}, stampede: "
                 "{serve_stale: 2s, refresh_early: true, reject_stale_fills: true}",
     .max_read_lag = 1s,
     .may_miss_stored_item = true,
     .may_reject_sets = true,
     .short_ttl = 2,
     .is_encrypted = true},
});

void restart_node(Simulation& simulation, const Fault& fault) {
  simulation.nodes[fault.node].restart();
}
void evict_item(Simulation& simulation, const Fault& fault) {
  simulation.nodes[fault.node].evict(simulation.random.next_uint64());
}
void reload_sidecar(Simulation& simulation, const Fault& fault) {
  simulation.reload_sidecar(fault.sidecar);
}

using Target = FaultKind::Target;
constexpr auto kFaultKinds = std::to_array<FaultKind>({
    {"node partition", Target::Node, Effect::Partition, 2s},
    {"path partition", Target::Path, Effect::Partition, 2s},
    {"stall", Target::Node, Effect::Stall, 2s},
    {"connection refusal", Target::Node, Effect::Refuse, 2s},
    {"reset", Target::Path, Effect::Refuse, 5ms},
    {"restart", Target::Node, Effect::Refuse, 1s, restart_node},
    {"eviction", Target::Node, Effect::None, 0s, evict_item},
    {"blackhole", Target::Path, Effect::Blackhole, 0s},
    {"corruption", Target::Node, Effect::Corrupt, 1s},
    {"pause", Target::Sidecar, Effect::Pause, 1500ms},
    {"crash", Target::Sidecar, Effect::Crash, 500ms},
    {"reload", Target::Sidecar, Effect::None, 0s, reload_sidecar, true},
});

// Returns a configuration with every route in kRouteKinds. Each seed copies it and shares its
// placements, which are slow to build.
CompiledConfig compile_base_config() {
  std::string text = "pools:\n  main:\n    gutter: spare\n    gutter_ttl: 2s\n    nodes:\n";
  for (size_t node = 0; node < kNodeCount; ++node) {
    if (node == kMainNodeCount) text += "  spare:\n    nodes:\n";
    text +=
        format_string("      - {{address: 127.0.0.1:{}, zone: z{}}}\n", kFirstPort + node, node);
  }
  text += "routes:\n";
  for (const RouteKind& kind : kRouteKinds) {
    text += format_string("  - {{prefix: \"{}\", pool: main, {}}}\n", kind.prefix, kind.settings);
  }
  ConfigResult loaded = parse_config(text);
  if (!loaded) throw std::runtime_error(loaded.error().front());
  for (size_t index = 0; index < kRouteKinds.size(); ++index) {
    if (kRouteKinds[index].is_encrypted) {
      loaded->routes[index].values.encrypt = EncryptOptions{{EncryptOptions::Secret{}}};
    }
  }
  return CompiledConfig(std::move(*loaded));
}

}  // namespace

Scenario::Scenario(Random& random) {
  worker_counts.resize(1 + random.next_index(3));
  for (size_t& count : worker_counts) count = random.one_in(3) ? 2 : 1;
  client_count = 2 + random.next_index(4);
  max_latency = random.pick<Duration>({50us, 300us, 1ms});
  split_one_in = random.pick<size_t>({2, 10, 1000});
  has_gutter = random.one_in(4);
  has_cas = !random.one_in(12);
  has_small_memory = random.one_in(12);
  has_slow_consumer = has_small_memory && random.one_in(2);
  has_early_disconnects = random.one_in(4);
  large_value_size = has_small_memory ? 40'000 : random.pick<size_t>({100, 100, 100, 6000});
  send_window = random.one_in(3) ? large_value_size / 2 + 100 : 1 << 16;
  choose_config(random);
  choose_faults(random);
  if (!has_small_memory && random.one_in(4)) choose_membership_changes(random);

  const std::vector<RouteConfig>& routes = compiled_config->config.routes;
  add_key(format_string("{}herd{}", routes[0].prefix, random.next_index(100)), routes[0], false);
  for (size_t count = random.pick<size_t>({1, 2, 4, 8}); count > 0; --count) {
    const RouteConfig& route = routes[random.next_index(routes.size())];
    const bool is_counter = keys.size() > 1 && !route.values.encrypt && random.one_in(5);
    add_key(format_string("{}{}{}", route.prefix, count, random.next_index(10)), route, is_counter);
  }
}

void Scenario::choose_config(Random& random) {
  static const CompiledConfig base_config = compile_base_config();
  auto selected = std::make_shared<CompiledConfig>(base_config);
  Config& config = selected->config;
  std::vector<RouteConfig>& routes = config.routes;
  for (const size_t route_count = 1 + random.next_index(2); routes.size() > route_count;) {
    routes.erase(routes.begin() + static_cast<ptrdiff_t>(random.next_index(routes.size())));
  }
  if (std::ranges::any_of(routes, [](const RouteConfig& route) { return !!route.values.split; })) {
    item_size_limit = has_small_memory ? 16384 : 2048;
    large_value_size = std::max<size_t>(large_value_size, 6000);
  }
  if (!has_gutter) config.pools[0].gutter.clear();
  config.pools[0].timeout = random.pick<Duration>({100ms, 200ms, 200ms, 1s});
  if (random.one_in(4)) config.zone = "z1";
  if (has_small_memory) config.memory_limit = 512 << 10;
  if (has_cas && random.one_in(5)) config.journal_size = 200;
  compiled_config = std::move(selected);
}

// Each run uses at most two fault types and mostly one node. That finds more defects than a uniform
// distribution.
void Scenario::choose_faults(Random& random) {
  const std::array kinds{random.next_index(kFaultKinds.size()),
                         random.next_index(kFaultKinds.size())};
  const size_t preferred_node = random.next_index(kMainNodeCount);
  for (size_t count = random.pick<size_t>({0, 1, 2, 3, 6}); count > 0; --count) {
    const FaultKind& kind = kFaultKinds.at(kinds.at(random.next_index(2)));
    Fault fault{&kind};
    if (kind.target != Target::Sidecar) {
      fault.node = random.one_in(3) ? random.next_index(kNodeCount) : preferred_node;
    }
    if (kind.target != Target::Node) fault.sidecar = random.next_index(worker_counts.size());
    const Duration duration = random.next_duration(kind.max_duration / random.pick({1, 1, 8}));
    fault.start = kTrafficStart + random.next_duration(kFaultsEnd - kTrafficStart - duration);
    fault.end = fault.start + duration;
    faults.push_back(fault);
  }
}

void Scenario::add_key(std::string name, const RouteConfig& route, bool is_counter) {
  std::vector<NodeIndex> nodes(membership_changes.empty() ? route.copies : 0);
  compiled_config->placements[0]->select_replicas(name, hash_bytes(name), nodes);
  const auto kind = std::ranges::find(kRouteKinds, route.prefix, &RouteKind::prefix);
  keys.push_back({std::move(name), &*kind, &route, {nodes.begin(), nodes.end()}, is_counter});
  keys.back().may_migrate = !membership_changes.empty();
  if (!keys.back().may_use_any_node()) return;
  keys.back().nodes.resize(membership_changes.empty() ? kMainNodeCount : kNodeCount);
  std::iota(keys.back().nodes.begin(), keys.back().nodes.end(), 0);
}

std::string Scenario::describe() const {
  const Config& config = compiled_config->config;
  std::string text = format_string(
      "{} sidecars, timeout {}ms, memory_limit {}, journal_size {}, gutter {}, cas {}, "
      "slow consumer {}\n",
      worker_counts.size(), config.pools[0].timeout / 1ms, config.memory_limit, config.journal_size,
      has_gutter, has_cas, has_slow_consumer);
  for (const KeyInfo& key : keys) {
    text += format_string("key {} {{{}}} on", key.name, key.kind->settings);
    for (const size_t node : key.nodes) text += format_string(" n{}", node);
    text += '\n';
  }
  for (const Fault& fault : faults) {
    text += format_string("fault: {} from {:.3f} to {:.3f}", fault.kind->name,
                          to_milliseconds(fault.start), to_milliseconds(fault.end));
    if (fault.sidecar != kAll) text += format_string(" s{}", fault.sidecar);
    if (fault.node != kAll) text += format_string(" n{}", fault.node);
    text += '\n';
  }
  return text + describe_membership_changes();
}

}  // namespace mcsidecar::sim
