// The contracts of routing/: RouteChain, RouteId, Backend and Task.
#include "patterns/namespace/namespace_route.h"
#include "patterns/near_cache/near_cache_route.h"
#include "patterns/replication/replication_backend.h"
#include "patterns/stampede/fill_fencing_route.h"
#include "patterns/stampede/revalidation_route.h"
#include "patterns/stampede/single_flight_route.h"
#include "patterns/ttl_jitter/ttl_jitter_route.h"
#include "patterns/value_transform/value_transform_route.h"
#include "routing/route_chain.h"
#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

// Pushes `kHandlerCount` handlers on each call.
template <Stage kStage, uint8_t kHandlerCount = 1>
class PassThroughRoute final : public Pattern, private CompletionHandler {
 public:
  static constexpr RouteTraits kTraits{.stage = kStage, .handler_count = kHandlerCount};
  using Pattern::Pattern;

  void submit(Call& call) override {
    for (size_t index = 0; index < kHandlerCount; ++index) call.push_handler(*this);
    child().submit(call);
  }

 private:
  std::string format_summary() const override { return {}; }
  void on_complete(Call& call) override { call.invoke_next_handler(); }
};

class RouteChainTest : public PatternFixture {
 protected:
  template <Stage kStage, uint8_t kHandlerCount = 1>
  void add_layer() {
    chain.add_pattern<PassThroughRoute<kStage, kHandlerCount>>(make_route_context());
  }

  RouteChain chain{pool};
};

TEST_F(RouteChainTest, RejectsRepeatedOrLowerStage) {
  add_layer<Stage::MissHandling>();
  const Route* top = &chain.top();
  EXPECT_THROW(add_layer<Stage::MissHandling>(), std::logic_error);
  EXPECT_THROW(add_layer<Stage::ValueEncoding>(), std::logic_error);
  EXPECT_THROW(chain.add_backend<ReplicationBackend>(make_route_context(), pool,
                                                     ReplicationBackend::Options{2}),
               std::logic_error);
  EXPECT_EQ(&chain.top(), top);
  EXPECT_NO_THROW(add_layer<Stage::Revalidation>());
}

TEST_F(RouteChainTest, ReservesHandlersForOwnerAndNode) {
  add_layer<Stage::ValueEncoding, Call::kMaxHandlerCount - 3>();
  add_layer<Stage::MissHandling>();
  EXPECT_THROW(add_layer<Stage::Revalidation>(), std::logic_error);
  EXPECT_EQ(get_value(chain.top(), "k"), "miss");
}

// Two routes on one worker receive the same key, and have different RouteIds and pools.
class RouteIsolationTest : public PatternFixture {
 protected:
  RouteIsolationTest() : PatternFixture(2) {}

  template <typename Layer>
  std::pair<Route&, Route&> make_routes(auto... arguments) {
    return {make_pattern<Layer>(pool, arguments...), make_pattern<Layer>(other_pool, arguments...)};
  }

  Pool& other_pool = add_pool(2);
};

TEST_F(RouteIsolationTest, SingleFlightElectsLoaderForEachRoute) {
  const auto [first, second] = make_routes<SingleFlightRoute>(StampedeOptions{});
  EXPECT_EQ(get_value(first, "k", &client), "miss");
  EXPECT_EQ(get_value(second, "k", &other_client), "miss");
  const TestCall& waiter = submit_get(second, "k", &third_client);
  set_value(first, "k", "first");
  serve_for(10ms);
  set_value(second, "k", "second");
  EXPECT_EQ(format_result(waiter), "second");
}

TEST_F(RouteIsolationTest, MissRecordFencesOnlyItsOwnRoute) {
  const auto [first, second] = make_routes<FillFencingRoute>(kTestWallTime);
  get_value(first, "k", &client);
  execute(first, make_delete_request(), "k");
  EXPECT_EQ(execute(second, make_store("v"), "k", &client).reply().status, Status::Ok);
  EXPECT_EQ(execute(first, make_store("v"), "k", &client).reply().status, Status::NotStored);
}

TEST_F(RouteIsolationTest, RevalidationElectsLoaderForEachRoute) {
  const auto [first, second] = make_routes<RevalidationRoute>(StampedeOptions{.serve_stale = 30s});
  for (Pool* each : {&pool, &other_pool}) execute(*each, make_store("stale", 30), "k");
  EXPECT_EQ(get_value(first, "k"), "miss");
  EXPECT_EQ(get_value(second, "k"), "miss");
}

TEST_F(RouteIsolationTest, DigestDoesNotValidateReplicaOfAnotherRoute) {
  const ReplicationBackend::Options replication{2};
  Route& first = make_backend<ReplicationBackend>(pool, pool, replication);
  Route& second = make_backend<ReplicationBackend>(other_pool, other_pool, replication);
  worker.advance_time(1ms);
  set_value(first, "k", "old");
  set_value(second, "k", "old");
  set_value(other_pool, "k", "new");  // Its replica still has "old".
  for (int read = 0; read < 6; ++read) {
    EXPECT_EQ(get_value(first, "k"), "old");
    EXPECT_EQ(get_value(second, "k") + get_value(second, "k"), "newnew");
  }
}

TEST_F(RouteIsolationTest, NamespaceVersionLookupIsNotShared) {
  const auto [first, second] = make_routes<NamespaceRoute>(NamespaceOptions{1}, false);
  set_value(first, "feed:a", "first");
  set_value(second, "feed:a", "second");
  EXPECT_EQ(get_value(first, "feed:a", &client), "first");
  EXPECT_EQ(get_value(second, "feed:a", &client), "second");
}

// Stores each key in one of two pools, by its hash, and the key's metadata in the other pool.
class TwoPoolBackend final : public BackendDecorator {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::Replication, .handler_count = 0};
  TwoPoolBackend(const RouteContext& context, Backend& first, Backend& second)
      : BackendDecorator(context.scope, first), pools_{&first, &second} {}

  void submit(Call& call) override { pools_[call.key().hash % 2]->submit(call); }
  void describe(const HashedKey& key, RouteTrace& trace) const override {
    pools_[key.hash % 2]->describe(key, trace);
  }
  CallSink& get_metadata_node(const HashedKey& key) const override {
    return pools_[1 - key.hash % 2]->get_metadata_node(key);
  }
  size_t get_min_item_limit() const override {
    return std::min(pools_[0]->get_min_item_limit(), pools_[1]->get_min_item_limit());
  }

 private:
  std::array<Backend*, 2> pools_;
};

class TwoPoolBackendTest : public PatternFixture {
 protected:
  TwoPoolBackendTest() {
    node.item_size_limit = 1 << 20;
    other_node.item_size_limit = 2048;
    const RouteContext context = make_route_context();
    const StampedeOptions stampede{.serve_stale = 30s};
    chain.add_backend<TwoPoolBackend>(context, other_pool);
    chain.add_pattern<ValueTransformRoute>(context, value_options);
    chain.add_pattern<SingleFlightRoute>(context, stampede);
    chain.add_pattern<RevalidationRoute>(context, stampede);
    chain.add_pattern<TtlJitterRoute>(context, JitterOptions{});
    chain.add_pattern<FillFencingRoute>(context, kTestWallTime);
    chain.add_pattern<NamespaceRoute>(context, NamespaceOptions{0b11}, true);
    chain.add_pattern<NearCacheRoute>(context, NearCacheOptions{.size = 1 << 20}, 1,
                                      [](const HashedKey& key) { return key.hash; });
  }

  const ValueOptions value_options{.split = SplitOptions{}};
  Pool& other_pool = add_pool(1);
  FakeNode& other_node = get_first_node(other_pool);
  RouteChain chain{pool};
};

TEST_F(TwoPoolBackendTest, PatternsHandleEveryCommandAndNodeFailure) {
  check_faults_at_each_step(chain.top(), ":1:a");
}

TEST_F(TwoPoolBackendTest, PatternsUseBackendsMetadataNodeAndItemLimit) {
  const auto [data_node, metadata_node] =
      HashedKey("k").hash % 2 == 0 ? std::pair(&node, &other_node) : std::pair(&other_node, &node);
  EXPECT_EQ(get_value(chain.top(), "k", &client), "miss");
  EXPECT_EQ(metadata_node->items.find_keys("~mcs~"),
            (std::vector<std::string>{"k~mcs~f0", "k~mcs~l0"}));
  const TestCall& waiter = submit_get(chain.top(), "k", &other_client);
  serve_all();
  const std::string value(30'000, 'v');
  EXPECT_TRUE(execute(chain.top(), make_store(value), "k", &client).reply().ok());
  EXPECT_TRUE(format_result(waiter) == value);
  EXPECT_NE(data_node->items.find("k"), nullptr);
  for (const FakeNode* each : {&node, &other_node}) {
    EXPECT_FALSE(each->items.find_keys("~mcs~p").empty());
  }
}

using TaskTest = PatternFixture;

Task<> record_start(Pool& /*owner*/, SharedBuffer /*argument*/, bool& has_started) {
  has_started = true;
  co_return;
}

TEST_F(TaskTest, FreesFrameAndArgumentsWhetherOrNotStarted) {
  for (const bool is_spawned : {false, true}) {
    bool has_started = false;
    {
      Task<> task = record_start(pool, SharedBuffer(worker.memory, 1000), has_started);
      Task<> moved_task = std::move(task);
      EXPECT_TRUE(scope.is_in_use());
      EXPECT_GT(worker.memory.used(), 1000U);
      if (is_spawned) std::move(moved_task).spawn();
    }
    EXPECT_EQ(has_started, is_spawned);
    EXPECT_FALSE(scope.is_in_use());
    EXPECT_EQ(worker.memory.used(), 0U);
  }
}

}  // namespace
}  // namespace mcsidecar
