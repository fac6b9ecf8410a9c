#include "patterns/ttl_jitter/ttl_jitter_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

using Direction = JitterOptions::Direction;

int32_t get_stored_ttl(PatternHarness& harness, const JitterOptions& options, int32_t ttl) {
  TtlJitterRoute jitter(harness.make_route_context(), harness.pool, harness.pool, options);
  harness.submit_set(jitter, "k", "v", ttl);
  harness.serve_all();
  return harness.find_node("k").items.find("k")->ttl;
}

TEST(TtlJitterRoute, RespectsFractionMaximumAndRelativeTtlLimit) {
  PatternHarness harness(1);
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const JitterOptions options{.by = static_cast<double>(1 + random() % 100) / 100,
                                .max = 1s * (int64_t{1} << random() % 24),
                                .direction = round % 2 ? Direction::Extend : Direction::Shorten};
    const auto offset = static_cast<int32_t>(random() % (1U << random() % 21));
    const int32_t ttl = random() % 2 == 0 ? 60 + offset : kMaxRelativeTtl - offset;
    const int32_t stored = get_stored_ttl(harness, options, ttl);
    const int32_t change = round % 2 ? stored - ttl : ttl - stored;
    ASSERT_TRUE(stored >= 1 && stored <= kMaxRelativeTtl) << ttl << " became " << stored;
    ASSERT_TRUE(change >= 0 && change <= ttl * options.by && change <= options.max.count())
        << ttl << " became " << stored;
  }
}

TEST(TtlJitterRoute, DistributesTtlUniformly) {
  PatternHarness harness(1);
  std::map<int32_t, int> counts;
  for (int round = 0; round < 11'000; ++round) ++counts[get_stored_ttl(harness, {}, 100)];
  for (int32_t ttl = 90; ttl <= 100; ++ttl) EXPECT_NEAR(counts[ttl], 1000, 150) << ttl;
}

TEST(TtlJitterRoute, KeepsShortAndAbsoluteTtls) {
  PatternHarness harness(1);
  for (const int32_t ttl : {INT32_MIN, -1, 0, 1, 59, kMaxRelativeTtl + 1, INT32_MAX}) {
    for (int round = 0; round < 20; ++round)
      ASSERT_EQ(get_stored_ttl(harness, {.by = 1}, ttl), ttl);
  }
}

TEST(TtlJitterRoute, ChangesOnlySetByDefault) {
  PatternHarness harness(1);
  TtlJitterRoute jitter(harness.make_route_context(), harness.pool, harness.pool, {});
  for (int round = 0; round < 100; ++round) {
    Request request{.op = round % 6 == 5 ? Op::Touch : Op::Store, .ttl = 3600};
    request.mode = static_cast<StoreMode>(round % 6 % 5);
    if (round % 6 == 0) request.cas = 1;
    harness.submit(jitter, request, "k");
    ASSERT_EQ(harness.get_node(0).pending.at(0)->request().ttl, 3600) << round;
    harness.serve_all();
  }
}

using TtlJitterTest = PatternFixture;

TEST_F(TtlJitterTest, EachCommandOptionSelectsOnlyItsCommand) {
  const std::map<std::string, JitterOptions::Commands> selections{
      {"add", {.set = false, .add = true}},
      {"replace", {.set = false, .replace = true}},
      {"cas", {.set = false, .cas = true}}};
  for (const auto& [selected, commands] : selections) {
    Route& route = make_pattern<TtlJitterRoute>(pool, JitterOptions{.commands = commands});
    for (auto [name, request] : make_commands("v")) {
      request.ttl = 3600;
      const uint64_t initial_count = counters.ttls_jittered;
      execute(route, request, "k");
      EXPECT_EQ(counters.ttls_jittered - initial_count, name == selected) << name;
    }
  }
}

TEST_F(TtlJitterTest, RewrittenSetKeepsPipelinedOrder) {
  Route& route = make_pattern<TtlJitterRoute>(pool, JitterOptions{});
  expect_ordering(route, Ordering::Pipelined);
  submit_set(route, "k", "jittered", 600);
  submit_set(route, "k", "unchanged", 0);
  serve_all();
  EXPECT_EQ(node.items.get_value("k"), "unchanged");
}

TEST_F(TtlJitterTest, HandlesNodeFailureAtEachStep) {
  check_faults_at_each_step(make_pattern<TtlJitterRoute>(pool, JitterOptions{}));
}

}  // namespace
}  // namespace mcsidecar
