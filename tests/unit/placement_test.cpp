#include "routing/placement/placement.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>

#include "proxy/base/hash.h"
#include "routing/placement/key_hashes.h"
#include "routing/placement/slot_table.h"

namespace mcsidecar {
namespace {

using Nodes = std::vector<NodeIndex>;
using Weights = std::vector<uint32_t>;
constexpr uint32_t kSlotCount = SlotTable::kSlotCount;

PoolOptions make_pool(const Weights& weights, const PlacementOptions& placement = {}) {
  PoolOptions pool{.placement = placement};
  for (size_t i = 0; i < weights.size(); ++i) {
    pool.nodes.push_back({.name = "cache-" + std::to_string(i), .weight = weights[i]});
  }
  return pool;
}

std::string make_key(int i) {
  return "key:" + std::to_string(i);
}

NodeIndex find_primary(const Placement& placement, const std::string& key) {
  return placement.get_primary(key, hash_bytes(key));
}

Nodes find_replicas(const Placement& placement, const std::string& key, size_t replica_count) {
  Nodes replicas(replica_count);
  placement.select_replicas(key, hash_bytes(key), replicas);
  return replicas;
}

// Every hash falls in one slot, so this is the exact share of all keys, not a sample.
Nodes get_slot_owners(const PoolOptions& pool) {
  const SlotTable table(pool.nodes);
  Nodes owners(kSlotCount);
  NodeIndex* out = owners.data();
  for (uint64_t slot = 0; slot < kSlotCount; ++slot) {
    out[slot] = table.find_owner(slot << (64 - SlotTable::kSlotBits));
  }
  return owners;
}

// The largest ratio of a node's share of the slots to its share of the weight.
double compute_max_load_ratio(const Weights& weights) {
  const PoolOptions pool = make_pool(weights);
  std::vector<double> load(weights.size());
  for (const NodeIndex node : get_slot_owners(pool)) load[node] += 1.0 / weights[node];
  return std::ranges::max(load) * static_cast<double>(sum_weights(pool)) / kSlotCount;
}

// The location of stored items depends on these values. If a test fails, fix the code, not the
// values.
TEST(NativePlacement, PrimariesMatchRecordedValues) {
  const std::vector<std::pair<Weights, Nodes>> vectors = {
      {Weights(3, 1), {2, 0, 1, 2, 1, 0, 0, 0, 2, 1, 0, 2, 2, 2, 0, 1}},
      {{1, 2, 3, 4, 5}, {1, 2, 4, 2, 4, 4, 3, 2, 3, 2, 3, 1, 3, 3, 4, 4}},
      {Weights(200, 1), {135, 108, 109, 170, 136, 34, 148, 114, 193, 88, 91, 116, 55, 154, 191}},
      {Weights(1000, 1), {743, 254, 641, 439, 136, 293, 602, 285, 655, 980, 847, 302, 567, 154}},
  };
  for (const auto& [weights, expected] : vectors) {
    const auto placement = make_placement(make_pool(weights));
    Nodes actual;
    for (int i = 0; i < std::ssize(expected); ++i)
      actual.push_back(find_primary(*placement, make_key(i)));
    EXPECT_EQ(actual, expected);
  }
}

TEST(NativePlacement, ReplicasMatchRecordedValues) {
  const auto format_replicas = [](const PoolOptions& pool) {
    const auto placement = make_placement(pool);
    std::string text;
    for (int i = 0; i < 8; ++i) {
      for (const NodeIndex node : find_replicas(*placement, make_key(i), 4))
        text += std::to_string(node);
      text += ' ';
    }
    return text;
  };
  PoolOptions zoned = make_pool(Weights(9, 1));
  for (size_t i = 0; i < 9; ++i) zoned.nodes[i].zone = std::to_string(i % 3);
  EXPECT_EQ(format_replicas(make_pool(Weights(9, 1))), "3104 5472 7462 2678 1734 3170 7604 0581 ");
  EXPECT_EQ(format_replicas(zoned), "3184 5406 7628 2678 1386 3126 7651 0517 ");
  EXPECT_EQ(format_replicas(make_pool({1000, 1, 1, 1, 1})),
            "0421 0241 0423 0134 0134 0341 0124 0324 ");
  EXPECT_EQ(format_replicas(make_pool({1, 2, 3, 4, 5}, {PlacementMode::Twemproxy})),
            "2413 2403 2134 2341 2130 2304 2403 2314 ");
}

TEST(NativePlacement, LoadIsWithinFivePercentOfWeightShare) {
  for (const size_t node_count : {1, 2, 3, 4, 5, 16, 17, 50, 100, 200, 257}) {
    EXPECT_LE(compute_max_load_ratio(Weights(node_count, 1)), 1.05) << node_count;
  }
  EXPECT_LE(compute_max_load_ratio({1, 2, 7, 40}), 1.05);
  EXPECT_LE(compute_max_load_ratio({60'000, 30'000, 10'000}), 1.05);
}

TEST(NativePlacement, RemovingNodeMovesOnlyItsSlots) {
  for (const size_t node_count : {4, 17, 200}) {
    PoolOptions pool = make_pool(Weights(node_count, 1));
    const Nodes owners_before = get_slot_owners(pool);
    pool.nodes.erase(pool.nodes.begin() + 1);
    const Nodes owners_after = get_slot_owners(pool);
    size_t moved_count = 0;
    for (uint32_t slot = 0; slot < kSlotCount; ++slot) {
      if (owners_before[slot] != owners_after[slot] + (owners_after[slot] >= 1 ? 1 : 0))
        ++moved_count;
    }
    EXPECT_EQ(moved_count, std::ranges::count(owners_before, 1));
    EXPECT_LE(moved_count * node_count, kSlotCount * 1.1);
  }
}

TEST(NativePlacement, IgnoresOrderAndAddresses) {
  const PoolOptions pool = make_pool({500, 1, 2, 1, 3});
  PoolOptions reversed = pool;
  std::ranges::reverse(reversed.nodes);
  for (NodeOptions& node : reversed.nodes) node.address = {"elsewhere", 1};
  const auto a = make_placement(pool);
  const auto b = make_placement(reversed);
  for (int i = 0; i < 2000; ++i) {
    Nodes mirrored = find_replicas(*b, make_key(i), 4);
    for (NodeIndex& node : mirrored) node = 4 - node;
    ASSERT_EQ(find_replicas(*a, make_key(i), 4), mirrored);
  }
}

TEST(NativePlacement, HashesOnlyTheTag) {
  const auto plain = make_placement(make_pool(Weights(50, 1)));
  const auto tagged = make_placement(make_pool(Weights(50, 1), {.hash_tag = "{}"}));
  EXPECT_EQ(find_replicas(*tagged, "a}{user1}b{c}", 3), find_replicas(*plain, "user1", 3));
  for (const char* untagged_key : {"a{}b{c}", "a{b", "a}b{"}) {
    EXPECT_EQ(find_replicas(*tagged, untagged_key, 3), find_replicas(*plain, untagged_key, 3));
  }
}

TEST(ReplicaSelection, SelectsDistinctNodesAcrossZones) {
  for (const PlacementMode mode : {PlacementMode::Native, PlacementMode::Twemproxy}) {
    PoolOptions pool = make_pool({90'000, 1, 1, 1, 1, 1, 1, 1}, {mode});
    const std::string zones = "aaaaabbc";
    for (size_t i = 0; i < zones.size(); ++i) pool.nodes[i].zone = zones[i];
    const auto placement = make_placement(pool);
    for (int i = 0; i < 500; ++i) {
      const Nodes replicas = find_replicas(*placement, make_key(i), 8);
      ASSERT_EQ(replicas[0], find_primary(*placement, make_key(i)));
      ASSERT_EQ(std::set(replicas.begin(), replicas.end()).size(), 8);
      ASSERT_EQ(find_replicas(*placement, make_key(i), 3),
                Nodes(replicas.begin(), replicas.begin() + 3));
      ASSERT_EQ((std::set{zones[replicas[0]], zones[replicas[1]], zones[replicas[2]]}),
                (std::set{'a', 'b', 'c'}));
      ASSERT_EQ((std::set{zones[replicas[3]], zones[replicas[4]]}), (std::set{'a', 'b'}));
    }
  }
}

TEST(ReplicaSelection, DistributesReplicasEvenly) {
  for (const PlacementMode mode : {PlacementMode::Native, PlacementMode::Gomemcache}) {
    const auto placement = make_placement(make_pool(Weights(5, 1), {mode}));
    std::array<int, 5> counts{};
    for (int i = 0; i < 20'000; ++i) ++counts.at(find_replicas(*placement, make_key(i), 3)[2]);
    for (const int count : counts) EXPECT_NEAR(count, 4000, 200);
  }
}

// Recorded from the proxy in memcached 1.6.45, by storing each key through it and checking which
// node had it. The end-to-end tests compare the other modes with the real software.
TEST(CompatiblePlacement, MatchesMemcachedProxy) {
  const auto format_primaries = [](size_t node_count, const std::string& prefix,
                                   const std::string& suffix = "") {
    const auto placement =
        make_placement(make_pool(Weights(node_count, 1), {PlacementMode::MemcachedProxy, "{}"}));
    std::string text;
    for (int i = 0; i < 64; ++i) {
      text += std::to_string(find_primary(*placement, (prefix + std::to_string(i)).append(suffix)));
    }
    return text;
  };
  EXPECT_EQ(format_primaries(3, "key:"),
            "0110101122120201121221201121101210010122001122121200110212102210");
  EXPECT_EQ(format_primaries(7, "key:"),
            "0160445124140341121261601166446234360435541126121255114352532315");
  EXPECT_EQ(format_primaries(7, "clé:日本:"),
            "2216252454263224253055035364646021663060514602052236112034645010");
  EXPECT_EQ(format_primaries(7, "a{", "}b"),
            "5624320656660211656613053021413314535624263541444330143625645536");
  EXPECT_EQ(format_primaries(7, "a{}"), std::string(64, '0'));
}

// An end-to-end test cannot rely on port 11211 being free, so this rule is checked here.
TEST(CompatiblePlacement, DefaultPortInRingNameDependsOnMode) {
  using enum PlacementMode;
  const std::vector<std::pair<PlacementMode, std::string>> suffixes = {
      {Twemproxy, ""},   {LibmemcachedKetama, ""},       {LibmemcachedKetamaWeighted, ""},
      {Dalli, ":11211"}, {SpymemcachedKetama, ":11211"}, {Pymemcache, ":11211"}};
  for (const auto& [mode, suffix] : suffixes) {
    PoolOptions pool{.nodes = {{{"10.0.0.1", 11211}}, {{"10.0.0.2", 11211}}}, .placement = {mode}};
    const auto unnamed = make_placement(pool);
    for (NodeOptions& node : pool.nodes) node.name = node.address.host + suffix;
    const auto named = make_placement(pool);
    for (int i = 0; i < 100; ++i)
      ASSERT_EQ(find_primary(*unnamed, make_key(i)), find_primary(*named, make_key(i)));
  }
}

TEST(CompatiblePlacement, HashDependsOnCharSignedness) {
  EXPECT_EQ((KeyHasher{KeyHash::Fnv1a64, true}("café")), 0xCEF6BB89);
  EXPECT_EQ((KeyHasher{KeyHash::Fnv1a64, false}("café")), 0xCFA40D89);
}

}  // namespace
}  // namespace mcsidecar
