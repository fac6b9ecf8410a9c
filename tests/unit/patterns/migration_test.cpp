#include "patterns/migration/migration_backend.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

// Every key moves from `node` to `new_node`, 1 s after the start of the test.
class MigrationTest : public PatternFixture {
 protected:
  std::shared_ptr<const MigrationSchedule> make_schedule() const {
    const auto start = std::chrono::floor<std::chrono::milliseconds>(kTestWallTime);
    return std::make_shared<MigrationSchedule>(
        MigrationSchedule{.epochs = {{options, nullptr, start}, {options, nullptr, start + 1s}},
                          .end_time = start + 10min,
                          .pause = 200ms});
  }
  void advance_to_switch() { worker.advance_time(kTestWallTime + 1s - worker.wall_time); }
  // Returns the values of `key` on the old and the new owner.
  std::string get_stored_values(const std::string& key) const {
    return node.items.get_value(key) + " " + new_node.items.get_value(key);
  }

  Pool& new_pool = add_pool(1);
  FakeNode& new_node = get_first_node(new_pool);
  EpochPools epochs{make_schedule(), {pool, new_pool}};
  Backend& route = make_backend<MigrationBackend>(pool, pool, epochs, 1);
};

TEST_F(MigrationTest, WritesPauseBeforeSwitchAndReadsContinue) {
  worker.advance_time(799ms);
  set_value(route, "k", "old");
  EXPECT_EQ(get_stored_values("k"), "old absent");
  worker.advance_time(1ms);
  const TestCall& set = submit_set(route, "k", "new");
  serve_for(199ms);
  EXPECT_FALSE(set.is_complete);
  EXPECT_EQ(get_value(route, "k"), "old");
  serve_for(1ms);
  EXPECT_TRUE(set.is_complete && set.reply().ok());
  EXPECT_EQ(get_stored_values("k"), "absent new");
}

TEST_F(MigrationTest, ReadMigratesValueFlagsAndTtl) {
  node.items.put("k", "v", 9, 600);
  advance_to_switch();
  EXPECT_EQ(get_value(route, "k"), "v");
  ASSERT_EQ(get_stored_values("k"), "absent v");
  EXPECT_EQ(new_node.items.find("k")->flags, 9U);
  EXPECT_EQ(new_node.items.find("k")->ttl, 600);
  EXPECT_EQ(new_node.items.find("k~mcs~hl"), nullptr);
}

TEST_F(MigrationTest, EveryCommandAppliesToMigratedItem) {
  advance_to_switch();
  FakeItemStore model;
  for (const auto& [name, request] : make_commands("2")) {
    if (name == "cas") continue;
    node.items.put(name, "5");
    model.put(name, "5");
    EXPECT_EQ(get_status(route, request, name),
              model.execute(request, name, 0, worker.memory).status)
        << name;
    EXPECT_EQ(get_stored_values(name), "absent " + model.get_value(name)) << name;
  }
}

TEST_F(MigrationTest, CasFromOldOwnerIsInvalidAtNewOwner) {
  node.items.put("k", "old");
  Request store = make_store("new");
  store.cas = execute(route, make_get_request(kCas), "k").reply().cas;
  advance_to_switch();
  EXPECT_EQ(get_status(route, store, "k"), Status::Exists);
  EXPECT_EQ(new_node.items.find("k")->cas, store.cas) << "both nodes must issue the same CAS";
  store.cas = execute(route, make_get_request(kCas), "k").reply().cas;
  EXPECT_EQ(get_status(route, store, "k"), Status::Ok);
}

TEST_F(MigrationTest, ItemBelowEpochWatermarkIsReplacedBySourceItem) {
  node.items.put("k", "current");
  new_node.items.put("k", "stale");
  for (int write = 0; write < 2; ++write) new_node.items.put(epochs.watermark_key(1), "");
  advance_to_switch();
  EXPECT_EQ(get_value(route, "k"), "current");
}

TEST_F(MigrationTest, ConcurrentCommandsMigrateItemOnceAndLoseNoUpdate) {
  advance_to_switch();
  for (uint64_t round = 1; round <= 100; ++round) {
    const std::string key = std::to_string(round);
    node.items.put(key, "0");
    for (const Op op : {Op::Increment, Op::Get, Op::Increment}) {
      submit(route, {.op = op, .requested_fields = kValue}, key);
      for (uint64_t steps = worker.next_random() % 12; steps > 0; --steps) serve_next();
    }
    serve_for(5ms);
    ASSERT_EQ(get_stored_values(key), "absent 2");
    ASSERT_EQ(counters.items_migrated, round);
  }
  for (const TestCall& call : calls()) ASSERT_EQ(call.reply().status, Status::Ok);
}

TEST_F(MigrationTest, CopyIsDeletedIfSourceItemIsDeletedDuringMigration) {
  node.items.put("k", "v");
  advance_to_switch();
  const TestCall& get = submit_get(route, "k");
  while (new_node.items.find("k") == nullptr) ASSERT_TRUE(serve_next());
  node.items = {};
  serve_all();
  EXPECT_EQ(format_result(get), "miss");
  EXPECT_EQ(get_stored_values("k"), "absent absent");
}

TEST_F(MigrationTest, UnreleasedLockFailsIncrementButNotSet) {
  node.items.put("k", "1");
  new_node.items.put("k~mcs~hl", "");
  advance_to_switch();
  const TestCall& increment = submit(route, {.op = Op::Increment}, "k");
  serve_for(options.timeout + 1ms);
  EXPECT_EQ(format_result(increment), "error");
  submit_set(route, "k", "new");
  serve_for(options.timeout + 1ms);
  EXPECT_EQ(get_stored_values("k"), "absent new");
}

TEST_F(MigrationTest, NextOwnerTakesOverEarlyWhileRemovedNodeIsDown) {
  node.is_available = false;
  set_value(route, "k", "v");
  EXPECT_EQ(get_value(route, "k"), "v");
  EXPECT_EQ(std::ranges::count(node.submitted_keys, "k"), 2) << "one read and one invalidation";
}

TEST_F(MigrationTest, HandlesNodeFailureAtEachStep) {
  expect_ordering(route, Ordering::PerKey);
  advance_to_switch();
  check_faults_at_each_step(route, "", "1", &pool);
}

}  // namespace
}  // namespace mcsidecar
