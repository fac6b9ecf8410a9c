#include "patterns/namespace/namespace_route.h"

#include "proxy/base/format.h"
#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class NamespaceTest : public PatternFixture {
 protected:
  static constexpr std::string_view kVersionKey = "feed:1~mcs~n0";

  Route& make_route(bool is_cached_above = false) {
    return make_pattern<NamespaceRoute>(pool, NamespaceOptions{.segments = 0b11}, is_cached_above);
  }
  // Returns the number of reads of kVersionKey that a get from `client` causes.
  ptrdiff_t count_lookups(Route& target) {
    node.submitted_keys.clear();
    get_value(target, "feed:1:a", &client);
    return std::ranges::count(node.submitted_keys, kVersionKey);
  }

  Route& route = make_route();
};

TEST_F(NamespaceTest, WildcardDeleteInvalidatesOnlyItsNamespace) {
  for (const char* key : {"feed:1:a", "feed:1:b:c", "feed:2:a", "feed"}) set_value(route, key, "v");
  EXPECT_EQ(get_status(route, make_delete_request(), "feed:1:*:c"), Status::Miss);
  EXPECT_EQ(get_value(route, "feed:1:b:c"), "v");
  EXPECT_EQ(get_status(route, make_delete_request(), "feed:1:*"), Status::Ok);
  EXPECT_EQ(get_value(route, "feed:1:a") + get_value(route, "feed:1:b:c"), "missmiss");
  EXPECT_EQ(get_value(route, "feed:2:a") + get_value(route, "feed"), "vv");
  EXPECT_EQ(get_status(route, make_delete_request(), "feed:3:*"), Status::Ok);
  EXPECT_EQ(get_status(route, make_delete_request(1), "feed:2:*"), Status::Error);
}

TEST_F(NamespaceTest, KeyWithTooFewSegmentsIsOnlyAliased) {
  set_value(route, "feed", "v");
  set_value(route, "feed~mcs~n0", "v");
  EXPECT_EQ(node.submitted_keys, (std::vector<std::string>{"feed", "feed~mcs~n0~mcs~a0"}));
}

TEST_F(NamespaceTest, ShortNamesOfDifferentClientsDoNotShareVersions) {
  constexpr uint64_t kClientCount = 40;
  std::array<ClientContext, kClientCount> clients;
  const auto make_key = [](uint64_t index) { return format_string("k:{}:a", index); };
  for (uint64_t index = 0; index < kClientCount; ++index)
    set_value(route, make_key(index), make_key(index));
  for (uint64_t index = 0; index < kClientCount; ++index) {
    clients[index].id = index + 1;
    EXPECT_EQ(get_value(route, make_key(index), &clients[index]), make_key(index));
  }
}

TEST_F(NamespaceTest, ConcurrentWritersAgreeOnNewVersion) {
  submit_set(route, "feed:1:a", "a");
  submit_set(make_route(), "feed:1:b", "b");
  node.serve_call(1);
  node.serve_call(0);
  node.serve_call(1);  // Both reads missed, and the later add reaches the node first.
  serve_all();
  EXPECT_EQ(get_value(route, "feed:1:a") + get_value(route, "feed:1:b"), "ab");
}

TEST_F(NamespaceTest, LookupIsSharedOnlyWithinOneSocketReadAndGeneration) {
  set_value(route, "feed:1:a", "v");
  EXPECT_EQ(count_lookups(route), 1);
  EXPECT_EQ(count_lookups(route), 0);
  ++client.read_count;
  EXPECT_EQ(count_lookups(route), 1);
  generations.invalidate_all();
  EXPECT_EQ(count_lookups(route), 1);
  execute(route, make_delete_request(), "feed:1:*");
  EXPECT_EQ(get_value(route, "feed:1:a", &client), "miss");
}

TEST_F(NamespaceTest, EarlierLookupIsNotReusedBelowCache) {
  Route& cached_route = make_route(true);
  set_value(route, "feed:1:a", "v");
  EXPECT_EQ(count_lookups(cached_route), 1);
  worker.advance_time(1ms);
  EXPECT_EQ(count_lookups(cached_route), 1);
}

TEST_F(NamespaceTest, FailedLookupFailsItsWaitersAndIsNotCached) {
  set_value(route, "feed:1:a", "v");
  const TestCall& first = submit_get(route, "feed:1:a", &client);
  const TestCall& second = submit_get(route, "feed:1:b", &client);
  ASSERT_EQ(node.pending.size(), 1U);
  node.fail_call();
  EXPECT_EQ(format_result(first) + format_result(second), "errorerror");
  EXPECT_EQ(get_value(route, "feed:1:a", &client), "v");
}

TEST_F(NamespaceTest, SetWithFailedLookupInvalidatesOldValue) {
  set_value(route, "feed:1:a", "old");
  const TestCall& set = submit_set(route, "feed:1:a", "new");
  node.fail_call();
  serve_all();
  EXPECT_EQ(set.reply().status, Status::NodeFailed);
  EXPECT_EQ(get_value(route, "feed:1:a"), "miss");
}

TEST_F(NamespaceTest, OnlyWildcardDeleteIsBarrier) {
  expect_ordering(route, Ordering::PerKey, "feed:1:a");
  EXPECT_EQ(route.get_ordering(TestCall(make_delete_request(), "feed:1:*")), Ordering::Barrier);
  EXPECT_EQ(route.get_ordering(TestCall(make_store("v"), "feed:1:*")), Ordering::PerKey);
}

TEST_F(NamespaceTest, HandlesNodeFailureAtEachStep) {
  check_faults_at_each_step(route, ":1:a");
}

}  // namespace
}  // namespace mcsidecar
