// Scenarios in which the pool's membership changes, and each sidecar reloads at a different time.
#include "tests/sim/scenario.h"

namespace mcsidecar::sim {

namespace {

constexpr Duration kSwitchDelay = 900ms;
constexpr Duration kMaxReloadDelay = 500ms;

// Bit N of `member_mask` selects node N. Every mask must include nodes 0 and 1, so that a sidecar
// that starts late can find the membership record.
std::shared_ptr<const CompiledConfig> compile_with_members(Config config, unsigned member_mask) {
  config.pools[0].nodes.clear();
  for (size_t node = 0; node < kNodeCount; ++node) {
    if ((member_mask >> node & 1) == 0) continue;
    config.pools[0].nodes.push_back(
        {.address = {"127.0.0.1", static_cast<uint16_t>(kFirstPort + node)},
         .zone = format_string("z{}", node)});
  }
  return std::make_shared<const CompiledConfig>(std::move(config));
}

}  // namespace

void Scenario::choose_membership_changes(Random& random) {
  Config config = compiled_config->config;
  config.pools.resize(1);
  PoolOptions& pool = config.pools[0];
  pool.gutter.clear();
  has_gutter = false;
  // This placement is fast to build, and also moves keys between the remaining nodes.
  pool.placement.mode = PlacementMode::Gomemcache;
  has_short_migration = random.one_in(5);
  pool.handover = {
      .lead = kSwitchDelay, .window = has_short_migration ? 1s : 6s, .pause = kWritePause};

  const auto pick_other_mask = [&](unsigned member_mask) {
    unsigned other = member_mask;
    while (other == member_mask) other = random.pick({0b0011U, 0b0111U, 0b1011U, 0b1111U});
    return other;
  };
  unsigned member_mask = pick_other_mask(0);
  compiled_config = compile_with_members(config, member_mask);
  Time change_time = kTrafficStart;
  for (size_t count = has_short_migration ? 1 : 1 + random.next_index(3); count > 0; --count) {
    member_mask = pick_other_mask(member_mask);
    change_time += random.next_duration(random.pick({100ms, 1500ms}));
    MembershipChange change{compile_with_members(config, member_mask)};
    for (size_t sidecar = 0; sidecar < worker_counts.size(); ++sidecar) {
      change.reload_times.push_back(
          sidecar == 0 ? change_time : change_time + 50ms + random.next_duration(kMaxReloadDelay));
    }
    membership_changes.push_back(std::move(change));
  }
  if (worker_counts.size() > 1 && random.one_in(3)) {
    last_sidecar_start = kTrafficStart + random.next_duration(4s);
  }

  // The preconditions in docs/membership.md: no sidecar is paused, and sidecar 0, which reloads
  // first, does not crash.
  std::erase_if(faults, [](const Fault& fault) {
    return fault.kind->effect == Effect::Pause ||
           (fault.kind->effect == Effect::Crash && fault.sidecar == 0);
  });
  if (random.one_in(2)) faults.clear();
}

const std::shared_ptr<const CompiledConfig>& Scenario::get_config_at(size_t sidecar,
                                                                     Time time) const {
  const std::shared_ptr<const CompiledConfig>* latest = &compiled_config;
  for (const MembershipChange& change : membership_changes) {
    if (change.reload_times[sidecar] <= time) latest = &change.compiled_config;
  }
  return *latest;
}

std::string Scenario::describe_membership_changes() const {
  std::string text;
  const auto format_members = [](const CompiledConfig& compiled) {
    std::string names;
    for (const NodeOptions& node : compiled.config.pools[0].nodes) {
      names += format_string(" n{}", node.address.port - kFirstPort);
    }
    return names;
  };
  for (const MembershipChange& change : membership_changes) {
    if (text.empty()) {
      text = format_string("members{}, short migration {}, last sidecar starts at {:.3f}\n",
                           format_members(*compiled_config), has_short_migration,
                           to_milliseconds(last_sidecar_start));
    }
    text += format_string("change to{}, reloaded at", format_members(*change.compiled_config));
    for (const Time time : change.reload_times) {
      text += format_string(" {:.3f}", to_milliseconds(time));
    }
    text += '\n';
  }
  return text;
}

}  // namespace mcsidecar::sim
