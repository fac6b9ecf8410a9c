#include "patterns/stampede/single_flight_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class SingleFlightTest : public PatternFixture {
 protected:
  // Makes `client` the loader of `key`, and returns the waiting get of `other_client`.
  const TestCall& start_wait(Route& waiter_route, const std::string& key = "k") {
    EXPECT_EQ(get_value(route, key, &client), "miss");
    const TestCall& get = submit_get(waiter_route, key, &other_client);
    serve_all();
    return get;
  }

  Route& route = make_pattern<SingleFlightRoute>(pool, StampedeOptions{});
  Route& other_sidecar = make_pattern<SingleFlightRoute>(pool, StampedeOptions{});
};

TEST_F(SingleFlightTest, LocalFillCompletesWaiterImmediatelyAndReleasesLease) {
  const std::map<std::string, Request> fills{
      {"set", make_store("5")},
      {"add", make_store("5", 0, StoreMode::Add)},
      {"incr", {.op = Op::Increment, .create_ttl = 0, .initial = 5}}};
  for (const auto& [name, request] : fills) {
    const TestCall& get = start_wait(route, name);
    EXPECT_FALSE(get.is_complete) << name;
    EXPECT_NE(node.items.find(name + "~mcs~l0"), nullptr) << name;
    execute(route, request, name, &client);
    EXPECT_EQ(format_result(get), "5") << name;
    EXPECT_EQ(node.items.find(name + "~mcs~l0"), nullptr) << name;
  }
}

TEST_F(SingleFlightTest, WaiterOnAnotherSidecarPollsUntilFill) {
  const TestCall& get = start_wait(other_sidecar);
  serve_for(50ms);
  EXPECT_FALSE(get.is_complete);
  set_value(route, "k", "v");
  serve_for(5ms);
  EXPECT_EQ(format_result(get), "v");
}

TEST_F(SingleFlightTest, WaitEndsAtMaxWaitAfterFirstMiss) {
  get_value(route, "k", &client);
  serve_for(150ms);
  const TestCall& get = submit_get(route, "k", &other_client);
  serve_for(49ms);
  EXPECT_FALSE(get.is_complete);
  serve_for(1ms);
  EXPECT_EQ(format_result(get), "miss");
  EXPECT_EQ(get_value(route, "k", &other_client), "miss");
}

TEST_F(SingleFlightTest, LoaderMultigetAndInternalReadsDoNotWait) {
  get_value(route, "k", &client);
  EXPECT_EQ(get_value(route, "k", &client), "miss");
  EXPECT_EQ(get_value(route, "k"), "miss");
  other_client.may_wait = false;
  EXPECT_EQ(get_value(route, "k", &other_client), "miss");
}

TEST_F(SingleFlightTest, CancelledWaiterGetsMiss) {
  const TestCall& get = start_wait(route);
  ASSERT_NE(other_client.wait, nullptr);
  other_client.wait->cancel(*other_client.waiting_call);
  worker.run_until_idle();
  EXPECT_EQ(format_result(get), "miss");
  EXPECT_EQ(other_client.wait, nullptr);
}

TEST_F(SingleFlightTest, PollReplyIsNotGivenToReaderThatArrivedAfterPoll) {
  const TestCall& early_get = start_wait(route);
  node.items.put("k", "old");
  worker.advance_time(4ms);
  const Reply poll_reply = node.execute_call();
  node.items.execute(make_delete_request(), "k", 0, worker.memory);
  const TestCall& late_get = submit_get(route, "k", &third_client);
  node.serve_call(1);
  node.complete_call(poll_reply);
  serve_for(200ms);
  EXPECT_EQ(format_result(early_get) + " " + format_result(late_get), "old miss");
}

TEST_F(SingleFlightTest, NodeFailureNeverBlocksReaderBeyondMaxWait) {
  const TestCall& loader_get = submit_get(route, "a", &client);
  node.serve_call();
  while (!node.pending.empty()) node.fail_call();
  EXPECT_EQ(format_result(loader_get), "miss");

  const TestCall& waiter_get = start_wait(route);
  node.is_available = false;
  serve_for(200ms);
  EXPECT_EQ(format_result(waiter_get), "miss");
}

TEST_F(SingleFlightTest, TimeoutsDisableWaitingOnlyInTheirKeyFamily) {
  for (int index = 0; index < 4; ++index) {
    start_wait(route, "ban:" + std::to_string(index));
    serve_for(200ms);
  }
  EXPECT_EQ(format_result(start_wait(route, "ban:9")), "miss");
  EXPECT_EQ(format_result(start_wait(route, "page:9")), "pending");
}

TEST_F(SingleFlightTest, HandlesNodeFailureAtEachStep) {
  expect_ordering(route, Ordering::Pipelined);
  check_faults_at_each_step(route);
}

}  // namespace
}  // namespace mcsidecar
