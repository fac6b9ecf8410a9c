#include "patterns/replication/replication_backend.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

// Three replicas of "k" on three nodes.
struct ReplicationFixture : PatternHarness {
  explicit ReplicationFixture(uint64_t seed = 1) : PatternHarness(3, seed) {
    worker.advance_time(1ms);
  }

  static std::string make_replica_key(size_t replica) {
    return replica == 0 ? "k" : "k~mcs~c" + std::to_string(replica);
  }
  std::string get_replica_value(size_t replica) const {
    const FakeItemStore::Item* item = find_node("k", replica).items.find(make_replica_key(replica));
    return item == nullptr ? "absent" : item->value;
  }
  TestCall& set_value(std::string_view value) {
    return run_to_completion(submit_set(route, "k", value));
  }
  TestCall& get_value() { return run_to_completion(submit_get(route, "k")); }
  TestCall& run_to_completion(TestCall& call) {
    serve_all();
    EXPECT_TRUE(call.is_complete);
    return call;
  }

  ReplicationBackend route{make_route_context(), pool, pool, {.replica_count = 3}};
};

TEST(ReplicationBackend, WritesPrimaryFirstAndCompletesAfterAllReplicas) {
  ReplicationFixture harness;
  const TestCall& set = harness.submit_set(harness.route, "k", "v");
  EXPECT_TRUE(harness.find_node("k", 1).pending.empty());
  harness.find_node("k").serve_call();
  harness.find_node("k", 2).serve_call();
  EXPECT_FALSE(set.is_complete);
  harness.serve_all();
  EXPECT_TRUE(set.is_complete && set.reply().ok());
  EXPECT_EQ(
      harness.get_replica_value(0) + harness.get_replica_value(1) + harness.get_replica_value(2),
      "vvv");
}

TEST(ReplicationBackend, DistributesHotKeyReadsAndReturnsPrimaryCas) {
  ReplicationFixture harness;
  harness.find_node("k").items.put("k", "older");
  harness.set_value("v");
  for (int round = 0; round < 30; ++round) {
    const TestCall& get = harness.get_value();
    ASSERT_EQ(get.value(), "v");
    ASSERT_EQ(get.reply().cas, 2U);
  }
  EXPECT_EQ(harness.counters.replica_reads, 20U);
}

TEST(ReplicationBackend, DivergentReplicaIsRepairedAndNeverServed) {
  ReplicationFixture harness;
  harness.set_value("v");
  harness.find_node("k", 1).items.put(ReplicationFixture::make_replica_key(1), "wrong");
  for (int round = 0; round < 6; ++round) ASSERT_EQ(harness.get_value().value(), "v");
  EXPECT_EQ(harness.get_replica_value(1), "v");
}

TEST(ReplicationBackend, ExternalWriteIsVisibleWithinOneSecond) {
  ReplicationFixture harness;
  harness.set_value("old");
  harness.find_node("k").items.put("k", "new");
  harness.worker.advance_time(1s);
  for (int round = 0; round < 6; ++round) ASSERT_EQ(harness.get_value().value(), "new");
}

TEST(ReplicationBackend, DelayedReadDoesNotRestoreOverwrittenValue) {
  ReplicationFixture harness;
  harness.set_value("old");
  harness.worker.advance_time(1s);
  FakeNode& primary = harness.find_node("k");
  harness.submit_get(harness.route, "k");
  const Reply delayed_reply = primary.items.execute(
      make_get_request(0), "k", primary.pending.at(0)->fetch_fields(), harness.worker.memory);
  harness.find_node("k", 1).is_available = false;  // This replica keeps the old value.
  harness.submit_set(harness.route, "k", "new");
  primary.serve_call(1);
  harness.find_node("k", 2).serve_call();
  primary.serve_call(1);
  primary.complete_call(delayed_reply);
  harness.find_node("k", 1).is_available = true;
  for (int round = 0; round < 6; ++round) ASSERT_EQ(harness.get_value().value(), "new");
}

TEST(ReplicationBackend, OnlySetsAndReadsSucceedWhilePrimaryIsDown) {
  ReplicationFixture harness;
  harness.set_value("1");
  harness.find_node("k").is_available = false;
  EXPECT_TRUE(harness.set_value("2").reply().ok());
  EXPECT_EQ(harness.get_value().value(), "2");
  EXPECT_EQ(harness.get_value().reply().cas, kUnmatchableCas);
  const TestCall& incr =
      harness.run_to_completion(harness.submit(harness.route, {.op = Op::Increment}, "k"));
  EXPECT_EQ(incr.reply().status, Status::NodeDown);
  EXPECT_EQ(harness.get_replica_value(1) + harness.get_replica_value(2), "22");
}

// Each sidecar has its own connection, so a node may execute their calls in any order.
bool serve_random_call(ReplicationFixture& harness) {
  std::vector<std::pair<FakeNode*, size_t>> choices;
  for (size_t replica = 0; replica < 3; ++replica) {
    FakeNode& fake_node = harness.get_node(replica);
    for (size_t call = 0; call < fake_node.pending.size(); ++call)
      choices.emplace_back(&fake_node, call);
  }
  if (choices.empty()) return false;
  const auto [fake_node, call] = choices[harness.worker.next_random() % choices.size()];
  fake_node->serve_call(call);
  return true;
}

TEST(ReplicationBackend, ReplicasAreCurrentOrAbsentAfterConcurrentWrites) {
  constexpr std::array kOps{Op::Store, Op::Store, Op::Delete, Op::Increment, Op::Get, Op::Touch};
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    ReplicationFixture harness(seed);
    harness.set_value("0");
    for (int writer = 1; writer <= 6; ++writer) {
      const Op op = kOps[harness.worker.next_random() % kOps.size()];
      Request request =
          op == Op::Store ? harness.make_store(std::to_string(writer * 100)) : Request{.op = op};
      if (op == Op::Get) request.requested_fields = kValue | kFlags;
      if (op == Op::Store)
        request.mode = static_cast<StoreMode>(harness.worker.next_random() % 7 % 4);
      if (op == Op::Touch) request.ttl = 100;
      harness.submit(harness.route, request, "k");
      for (uint64_t steps = harness.worker.next_random() % 4; steps > 0; --steps)
        serve_random_call(harness);
    }
    while (serve_random_call(harness)) continue;
    ASSERT_FALSE(harness.scope.is_in_use()) << "seed " << seed;
    for (const size_t replica : {1, 2}) {
      if (harness.get_replica_value(replica) == "absent") continue;
      ASSERT_EQ(harness.get_replica_value(replica), harness.get_replica_value(0))
          << "seed " << seed;
    }
  }
}

class ReplicationTest : public PatternFixture {
 protected:
  ReplicationTest() : PatternFixture(3) {}

  Backend& route = make_backend<ReplicationBackend>(pool, pool, ReplicationBackend::Options{3});
};

TEST_F(ReplicationTest, WriteWithUnknownResultingValueDeletesReplicas) {
  for (const Request& request : {make_store("1", 0, StoreMode::Append), make_delete_request()}) {
    set_value(route, "k", "1");
    EXPECT_EQ(get_status(route, request, "k"), Status::Ok);
    EXPECT_EQ(find_node("k", 1).items.get_value("k~mcs~c1"), "absent");
    EXPECT_EQ(find_node("k", 2).items.get_value("k~mcs~c2"), "absent");
  }
}

TEST_F(ReplicationTest, ReadFallsBackToReplicaUnlessPrimaryOnly) {
  set_value(route, "k", "v");
  const TestCall& get = submit_get(route, "k");
  find_node("k").fail_call();
  serve_all();
  EXPECT_EQ(format_result(get), "v");

  find_node("k").is_available = false;
  TestCall primary_get(make_get_request(kValue), "k");
  primary_get.options.primary_only = true;
  route.submit(primary_get);
  worker.run_until_idle();
  EXPECT_EQ(primary_get.reply().status, Status::NodeDown);
}

TEST_F(ReplicationTest, OutageStartsWhenLastReplicaGoesDown) {
  const HashedKey key("k");
  find_node("k", 0).is_available = find_node("k", 1).is_available = false;
  EXPECT_EQ(route.get_outage_start(key), std::nullopt);
  EXPECT_EQ(&route.get_metadata_node(key), &find_node("k", 2));
  find_node("k", 2).is_available = false;
  find_node("k", 2).outage_start += 5s;
  EXPECT_EQ(route.get_outage_start(key), kTestWallTime + 5s);
}

TEST_F(ReplicationTest, HandlesNodeFailureAtEachStep) {
  expect_ordering(route, Ordering::PerKey);
  check_faults_at_each_step(route);
}

}  // namespace
}  // namespace mcsidecar
