#include "patterns/near_cache/near_cache_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class NearCacheTest : public PatternFixture {
 protected:
  static constexpr uint64_t kGroupHash = 7;

  // Each result has its own store and the same GenerationTable, as on another worker.
  Route& make_route() {
    return make_pattern<NearCacheRoute>(pool, NearCacheOptions{.max_age = 4s, .size = 1 << 20}, 1,
                                        [](const HashedKey&) { return kGroupHash; });
  }
  void cache_value(int32_t ttl = 0) {
    node.items.put("k", "old", 5, ttl);
    for (int read = 0; read < 2; ++read) get_value(route, "k");
  }
  bool is_served_from_cache() {
    const bool is_complete = submit_get(route, "k").is_complete;
    serve_all();
    return is_complete;
  }

  Route& route = make_route();
};

TEST_F(NearCacheTest, ThirdReadIsServedFromCacheWithCurrentMetadata) {
  cache_value(100);
  worker.advance_time(2s);
  node.is_available = false;
  const TestCall& get = execute(route, make_get_request(kValue | kFlags | kCas | kTtl), "k");
  EXPECT_EQ(format_result(get), "old");
  EXPECT_EQ(std::tuple(get.reply().flags, get.reply().cas, get.reply().ttl), std::tuple(5, 1, 98));
  EXPECT_EQ(node.submitted_keys.size(), 2U);
}

TEST_F(NearCacheTest, OneReaderRefetchesInLastQuarterOfMaxAge) {
  cache_value();
  node.items.put("k", "new");
  worker.advance_time(3s - 1ms);
  EXPECT_TRUE(is_served_from_cache());
  worker.advance_time(1ms);
  EXPECT_EQ(format_result(submit_get(route, "k")), "pending");
  EXPECT_EQ(format_result(submit_get(route, "k")), "old");
  worker.advance_time(1s);
  EXPECT_EQ(get_value(route, "k"), "new");
}

TEST_F(NearCacheTest, AgeIsMeasuredFromSubmissionOfFetch) {
  node.items.put("k", "old");
  for (int read = 0; read < 2; ++read) submit_get(route, "k");
  worker.advance_time(2s);
  serve_all();
  EXPECT_TRUE(is_served_from_cache());
  worker.advance_time(2s);
  EXPECT_FALSE(is_served_from_cache());
}

TEST_F(NearCacheTest, EntryExpiresBeforeLastSecondOfTtl) {
  cache_value(2);
  EXPECT_TRUE(is_served_from_cache());
  worker.advance_time(1s);
  submit_get(route, "k");  // The refetch, after which an unexpired entry would be served.
  EXPECT_FALSE(is_served_from_cache());
}

TEST_F(NearCacheTest, WriteOnAnotherWorkerInvalidatesEntryAtSubmission) {
  Route& other_route = make_route();
  for (const auto& [name, request] : make_commands("1")) {
    cache_value();
    ASSERT_TRUE(is_served_from_cache()) << name;
    submit(other_route, request, "k");
    EXPECT_EQ(is_served_from_cache(), request.op == Op::Get || request.op == Op::Inspect) << name;
  }
  cache_value();
  generations.invalidate(kGroupHash);
  EXPECT_FALSE(is_served_from_cache());
}

TEST_F(NearCacheTest, FetchThatOverlapsWriteIsNotServedAfterWrite) {
  for (const bool fetch_completes_first : {true, false}) {
    cache_value();
    submit_set(route, "k", "new");
    submit_get(route, "k");
    const Reply old_reply = node.execute_call(1);
    if (fetch_completes_first) node.complete_call(old_reply, 1);
    node.serve_call();
    if (!fetch_completes_first) node.complete_call(old_reply);
    EXPECT_EQ(get_value(route, "k"), "new") << fetch_completes_first;
    execute(route, make_delete_request(), "k");
  }
}

TEST_F(NearCacheTest, DoesNotCacheMissesFailuresOrRecacheStates) {
  for (const Reply& reply : {Reply{.status = Status::Miss}, Reply{.status = Status::NodeFailed},
                             Reply{.won = true}, Reply{.stale = true}, Reply{.claimed = true}}) {
    for (int read = 0; read < 4; ++read) {
      ASSERT_FALSE(submit_get(route, "k").is_complete);
      node.complete_call(reply);
    }
  }
}

TEST_F(NearCacheTest, HandlesNodeFailureAtEachStep) {
  expect_ordering(route, Ordering::Pipelined);
  check_faults_at_each_step(route);
}

}  // namespace
}  // namespace mcsidecar
