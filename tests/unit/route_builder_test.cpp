// The routes that an engine builds: the deepest chain, the state that survives a rebuild, and the
// placements for members that are learned from a membership record.
#include <gtest/gtest.h>

#include "proxy/base/format.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

std::shared_ptr<const CompiledConfig> make_deepest_config(const std::string& nodes, bool encrypts) {
  Config config = compile_config("pools: {main: {nodes: [" + nodes + R"(], gutter: spare,
                                    handover: {lead: 1s, pause: 100ms}},
                                  spare: {nodes: [g:1]}}
routes: [{prefix: '', pool: main, copies: 2, ttl_jitter: 10%, near_cache: {max_age: 1s},
          namespace: {segments: [1]}, compress: {min_size: 64B}, split: {max_size: 1MiB},
          stampede: {serve_stale: 30s, refresh_early: true, reject_stale_fills: true}}])")
                      ->config;
  if (encrypts) config.routes.at(0).values.encrypt = EncryptOptions{{EncryptOptions::Secret{}}};
  return std::make_shared<const CompiledConfig>(std::move(config));
}

// The parameter enables `encrypt`. Without it, arithmetic commands reach the nodes and
// ValueTransformRoute pushes a completion handler on each read.
class DeepestChainTest : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(RouteBuilder, DeepestChainTest, testing::Bool());

TEST_P(DeepestChainTest, ServesEveryCommand) {
  const bool encrypts = GetParam();
  EngineHarness harness(make_deepest_config("a:1, b:1", encrypts));
  for (const char* host : {"a", "b", "c"}) harness.get_server(host).items.put("suspect~mcs~m0", "");
  FakeTransport& client = harness.connect_client();
  const auto expect_reply = [&](const std::string& command, const std::string& expected) {
    harness.send(client, command + "\r\n");
    harness.advance_time(5ms);
    EXPECT_EQ(client.take_written(), expected + "\r\n") << command;
  };
  constexpr int kKeyCount = 12;
  for (int index = 0; index < kKeyCount; ++index) {
    expect_reply(format_string("set n{}:k 3 600 1\r\nv", index), "STORED");
  }
  harness.engine.configure(make_deepest_config("a:1, b:1, c:1", encrypts));
  harness.advance_time(1100ms);
  const RouteEntry& route = *harness.engine.route_table().find_route("");
  RouteTrace trace;
  route.chain.top().describe(HashedKey("n:k"), trace);
  ASSERT_EQ(trace.patterns.size(), 10U) << testing::PrintToString(trace.patterns);
  ASSERT_NE(harness.shared_state.get_node_state("c:1")->watermark(), 0U);

  for (int index = 0; index < kKeyCount; ++index) {
    const std::string key = format_string("n{}:k", index);
    const auto format_value = [&](const std::string& value) {
      return format_string("VALUE {} 3 {}\r\n{}\r\nEND", key, value.size(), value);
    };
    for (int read = 0; read < 3; ++read) expect_reply("get " + key, format_value("v"));
    expect_reply("add " + key + " 3 600 1\r\nx", "NOT_STORED");
    expect_reply("replace " + key + " 3 600 1\r\nb", "STORED");
    expect_reply("append " + key + " 0 0 1\r\nc", "STORED");
    expect_reply("prepend " + key + " 0 0 1\r\na", "STORED");
    expect_reply("touch " + key + " 900", "TOUCHED");
    expect_reply("gat 900 " + key + " other:k", format_value("abc"));
    expect_reply("mg " + key + " s f t", "HD s3 f3 t900");
    const std::string cas = harness.send_and_receive(client, "mg " + key + " c\r\n").substr(4);
    expect_reply(format_string("cas {} 3 600 1 {}7", key, cas), "STORED");
    expect_reply(format_string("cas {} 3 600 1 {}8", key, cas), "EXISTS");
    expect_reply("incr " + key + " 1",
                 encrypts ? "CLIENT_ERROR cannot increment or decrement an encrypted value" : "8");
    expect_reply("delete " + key, "DELETED");
    expect_reply("get " + key, "END");
    const std::string compressible_value(500, 'f');
    expect_reply(format_string("ms {} 500 F3\r\n{}", key, compressible_value), "HD");
    expect_reply("get " + key, format_value(compressible_value));
    expect_reply(format_string("delete n{}:*", index), "DELETED");
    expect_reply("mg " + key + " v", "EN");
  }
  expect_reply("flush_all", "OK");
  EXPECT_GT(route.counters->items_migrated, 0U);
  EXPECT_GT(route.counters->near_hits, 0U);
  EXPECT_GT(route.counters->values_compressed, 0U);
}

// The route "hot" has a near cache and early refresh, on node a. The pool "other" is unrelated.
class RebuildTest : public testing::Test {
 protected:
  struct Settings {
    std::string other_nodes = "x:1";
    std::string extra_route = {};
    std::string max_age = "10s";
  };

  static std::shared_ptr<const CompiledConfig> make_config(const Settings& settings) {
    return compile_config(
        "pools: {main: {nodes: [a:1]}, other: {handover: {lead: 1s, pause: 100ms}, nodes: [" +
        settings.other_nodes + "]}}\nroutes: [{prefix: hot, pool: main, near_cache: {max_age: " +
        settings.max_age + "}, stampede: {refresh_early: true}}, {prefix: x, pool: other}, " +
        settings.extra_route + "]");
  }

  // Teaches the route a refill time of 4 s, and caches a value that the node then replaces.
  RebuildTest() {
    harness.send_and_receive(client, "get hot:slow\r\n");
    harness.advance_time(4s);
    harness.send_and_receive(client, "set hot:slow 0 600 1\r\nv\r\n");
    items.put("hot:k", "old");
    for (int read = 0; read < 2; ++read) harness.send_and_receive(client, "get hot:k\r\n");
    items.put("hot:k", "new");
  }

  void reload(const Settings& settings) {
    harness.engine.configure(make_config(settings));
    harness.run_until_idle();
  }
  bool has_cached_value() {
    const std::string reply = harness.send_and_receive(client, "get hot:k\r\n");
    EXPECT_TRUE(reply.starts_with("VALUE")) << reply;
    return reply.contains("old");
  }
  // A TTL of 7 s is within the learned lead time, and outside the default of 1 s.
  bool has_learned_refill_time() {
    items.put("hot:expiring", "v", 0, 7);
    harness.send_and_receive(client, "get hot:expiring\r\n");
    return harness.send_and_receive(client, "get hot:expiring\r\n") == "END\r\n";
  }

  EngineHarness harness{make_config({"x:1"})};
  FakeItemStore& items = harness.get_server("a").items;
  FakeTransport& client = harness.connect_client();
};

TEST_F(RebuildTest, StateSurvivesHandoverOfAnotherPool) {
  reload({.other_nodes = "x:1, y:1"});
  harness.advance_time(1100ms);
  ASSERT_NE(harness.engine.route_table().find_epoch_pools("other"), nullptr);
  EXPECT_TRUE(has_cached_value());
  EXPECT_TRUE(has_learned_refill_time());
}

TEST_F(RebuildTest, StateSurvivesAdditionOfUnrelatedRoute) {
  reload({.extra_route = "{prefix: ho, pool: main}, {prefix: hou, pool: other}"});
  EXPECT_TRUE(has_cached_value());
  EXPECT_TRUE(has_learned_refill_time());
}

TEST_F(RebuildTest, StateIsResetWhenItsRouteChanges) {
  reload({.max_age = "9s"});
  EXPECT_FALSE(has_cached_value());
  EXPECT_FALSE(has_learned_refill_time());
}

TEST_F(RebuildTest, NearCacheIsEmptiedWhenNestedPrefixIsAddedAndRemoved) {
  reload({.extra_route = "{prefix: 'hot:k', pool: main}"});
  EXPECT_EQ(harness.send_and_receive(client, "set hot:k 0 0 3\r\nnew\r\n"), "STORED\r\n");
  reload({});
  EXPECT_FALSE(has_cached_value());
}

// The engine starts with node b during a handover from node a, which only the record names.
class PlacementBuildTest : public testing::Test {
 protected:
  PlacementBuildTest() {
    const PoolOptions& pool = config->config.pools.at(0);
    PoolOptions old_pool = pool;
    old_pool.nodes.at(0).address.host = "a";
    const auto now = std::chrono::floor<std::chrono::milliseconds>(kTestWallTime);
    MembershipRecord record{{{now, now, now, NodeSet::from_pool(old_pool)}}};
    record.append(NodeSet::from_pool(pool), HandoverOptions{}, kTestWallTime);
    harness->get_server("b").items.put(make_record_key(pool), record.encode());
    harness->get_server("a").items.put("main:k", "v");
    harness->shared_state.placement_cache.set_executor(
        [this](std::function<void()> job) { jobs.push_back(std::move(job)); });
  }

  std::shared_ptr<const CompiledConfig> config = compile_config(
      "pools: {main: {nodes: [b:1]}, other: {nodes: [x:1]}}\n"
      "routes: [{prefix: main, pool: main}, {prefix: other, pool: other}]");
  std::vector<std::function<void()>> jobs;
  std::unique_ptr<EngineHarness> harness = std::make_unique<EngineHarness>(config);
};

TEST_F(PlacementBuildTest, OtherPoolIsServedWhileBuildIsPending) {
  FakeTransport& client = harness->connect_client();
  harness->send(client, "get main:k\r\n");
  harness->advance_time(100ms);
  EXPECT_EQ(harness->send_and_receive(harness->connect_client(), "get other:k\r\n"), "END\r\n");
  EXPECT_EQ(client.written, "");
  ASSERT_EQ(jobs.size(), 1U);
  jobs[0]();
  harness->advance_time(5ms);
  EXPECT_EQ(client.written, "VALUE main:k 0 1\r\nv\r\nEND\r\n");
}

TEST_F(PlacementBuildTest, TwoEnginesShareOneBuild) {
  Engine second_engine(harness->shared_state, 0, harness->connector, 2);
  const auto run_engines = [&](Duration elapsed) {
    second_engine.set_time(kTestStartTime + elapsed, kTestWallTime + elapsed);
    for (int iteration = 0; iteration < 10; ++iteration) {
      second_engine.run_pending_work();
      harness->advance_time(1ms);
    }
  };
  second_engine.set_time(kTestStartTime, kTestWallTime);
  second_engine.configure(config);
  run_engines(0ms);
  ASSERT_EQ(jobs.size(), 1U);
  jobs[0]();
  run_engines(10ms);
  const EpochPools* first = harness->engine.route_table().find_epoch_pools("main");
  const EpochPools* second = second_engine.route_table().find_epoch_pools("main");
  ASSERT_TRUE(first != nullptr && second != nullptr);
  EXPECT_EQ(first->schedule().epochs[0].placement, second->schedule().epochs[0].placement);
  EXPECT_EQ(jobs.size(), 1U);
}

TEST_F(PlacementBuildTest, EngineCanBeDestroyedWhileBuildIsPending) {
  EXPECT_EQ(harness->send_and_receive(harness->connect_client(), "get main:k\r\n"), "");
  ASSERT_EQ(jobs.size(), 1U);
  harness.reset();
  jobs[0]();
}

}  // namespace
}  // namespace mcsidecar
