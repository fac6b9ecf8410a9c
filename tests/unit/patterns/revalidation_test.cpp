#include "patterns/stampede/revalidation_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class RevalidationTest : public PatternFixture {
 protected:
  static constexpr StampedeOptions kServeStale{.serve_stale = 30s};

  void put_stale_item(const std::string& key) { node.items.put(key, "1", 0, 30); }

  Route& route = make_pattern<RevalidationRoute>(pool, kServeStale);
  Route& other_sidecar = make_pattern<RevalidationRoute>(pool, kServeStale);
};

TEST_F(RevalidationTest, StalePeriodIsAddedToStoredTtlAndHiddenFromClient) {
  for (const auto& [ttl, stored_ttl] : {std::pair(0, 0), {-1, -1}, {60, 90}}) {
    execute(route, make_store("v", ttl), "k");
    EXPECT_EQ(node.items.find("k")->ttl, stored_ttl);
  }
  EXPECT_EQ(execute(route, make_get_request(kTtl), "k").reply().ttl, 60);
  execute(route, {.op = Op::Touch, .ttl = kMaxRelativeTtl}, "k");
  EXPECT_EQ(node.items.find("k")->ttl, worker.unix_time() + kMaxRelativeTtl + 30);
}

TEST_F(RevalidationTest, OneReaderAmongSidecarsGetsMissForEachStaleVersion) {
  for (int version = 0; version < 2; ++version) {
    put_stale_item("k");
    const TestCall& first = submit_get(route, "k");
    const TestCall& second = submit_get(other_sidecar, "k");
    node.serve_call();
    node.serve_call();
    node.serve_call(1);  // The later lease request reaches the node first.
    serve_all();
    EXPECT_EQ(format_result(first) + " " + format_result(second), "1 miss");
    EXPECT_EQ(get_value(route, "k") + get_value(other_sidecar, "k"), "11");
  }
  EXPECT_EQ(counters.stale_hits, 6U);
}

TEST_F(RevalidationTest, MetadataReadDoesNotAcquireLease) {
  put_stale_item("k");
  EXPECT_EQ(get_status(route, make_get_request(kFlags), "k"), Status::Ok);
  EXPECT_EQ(get_value(route, "k"), "miss");
}

TEST_F(RevalidationTest, StaleItemIsAbsentForConditionalCommandsExceptCas) {
  const std::map<std::string, Status> expected{{"add", Status::Ok},
                                               {"cas", Status::Ok},
                                               {"replace", Status::NotStored},
                                               {"append", Status::NotStored},
                                               {"prepend", Status::NotStored},
                                               {"incr", Status::Miss},
                                               {"decr", Status::Miss},
                                               {"touch", Status::Miss},
                                               {"gat", Status::Miss}};
  for (const auto& [name, request] : make_commands("2")) {
    if (!expected.contains(name)) continue;
    put_stale_item(name);
    EXPECT_EQ(get_status(route, request, name), expected.at(name)) << name;
  }
}

TEST_F(RevalidationTest, OnlyOneConcurrentAddReplacesStaleItem) {
  put_stale_item("k");
  const TestCall& first = submit(route, make_store("first", 60, StoreMode::Add), "k");
  const TestCall& second = submit(other_sidecar, make_store("second", 60, StoreMode::Add), "k");
  serve_all();
  EXPECT_EQ(first.reply().status, Status::Ok);
  EXPECT_EQ(second.reply().status, Status::NotStored);
  EXPECT_EQ(get_value(route, "k"), "first");
}

TEST_F(RevalidationTest, FailedLeaseRequestElectsReader) {
  put_stale_item("k");
  const TestCall& get = submit_get(route, "k");
  node.serve_call();
  node.fail_call();
  EXPECT_EQ(format_result(get), "miss");
}

TEST_F(RevalidationTest, EarlyRefreshNeedsSecondReadWithinLearnedLeadTime) {
  Route& early_route =
      make_pattern<RevalidationRoute>(pool, StampedeOptions{.refresh_early = true});
  const auto read_three_times = [&](const std::string& key, int32_t ttl) {
    node.items.put(key, "v", 0, ttl);
    std::string results;
    for (int read = 0; read < 3; ++read) results += get_value(early_route, key) + " ";
    return results;
  };
  EXPECT_EQ(read_three_times("a", 2), "v v v ");
  EXPECT_EQ(read_three_times("b", 1), "v miss v ");
  get_value(early_route, "slow");
  worker.advance_time(4s);
  set_value(early_route, "slow", "v");
  EXPECT_EQ(read_three_times("c", 8), "v v v ");
  EXPECT_EQ(read_three_times("d", 7), "v miss v ");
  EXPECT_EQ(get_status(early_route, make_store("new", 60, StoreMode::Add), "c"), Status::NotStored);
  EXPECT_EQ(get_status(early_route, make_store("new", 60, StoreMode::Add), "d"), Status::Ok);
}

TEST_F(RevalidationTest, HandlesNodeFailureAtEachStep) {
  expect_ordering(route, Ordering::PerKey);
  check_faults_at_each_step(route);
}

}  // namespace
}  // namespace mcsidecar
