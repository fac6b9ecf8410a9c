#include "patterns/stampede/fill_fencing_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class FillFencingTest : public PatternFixture {
 protected:
  Status fill_key(const std::string& key, ClientContext& sender) {
    return execute(route, make_store("fill"), key, &sender).reply().status;
  }

  Route& route = make_pattern<FillFencingRoute>(pool, kTestWallTime);
  Route& other_sidecar = make_pattern<FillFencingRoute>(pool, kTestWallTime);
};

TEST_F(FillFencingTest, MissCompletesOnlyAfterFenceExists) {
  const TestCall& get = submit_get(route, "k", &client);
  node.serve_call();
  EXPECT_FALSE(get.is_complete);
  serve_all();
  EXPECT_EQ(format_result(get), "miss");
  EXPECT_NE(node.items.find("k~mcs~f0"), nullptr);
}

TEST_F(FillFencingTest, FillIsRejectedAfterAnyWriteButNotAfterRead) {
  for (const auto& [name, request] : make_commands("1")) {
    get_value(route, name, &client);
    execute(other_sidecar, request, name);
    const std::string written_value = node.items.get_value(name);
    const bool is_write = !request.is_fetch() && request.op != Op::Inspect;
    EXPECT_EQ(fill_key(name, client), is_write ? Status::NotStored : Status::Ok) << name;
    EXPECT_EQ(node.items.get_value(name), is_write ? written_value : "fill") << name;
  }
}

TEST_F(FillFencingTest, WriteAtAnyStepOfFillLeavesNoStaleValue) {
  // A fill reads the fence, swaps it, stores the value and reads the fence again.
  for (int step_count = 0; step_count < 4; ++step_count) {
    const std::string key = std::to_string(step_count);
    get_value(route, key, &client);
    const TestCall& fill = submit(route, make_store("fill"), key, &client);
    for (int step = 0; step < step_count; ++step) node.serve_call();
    submit_set(other_sidecar, key, "new");
    while (node.pending.size() > 1) node.serve_call(1);
    serve_all();
    EXPECT_EQ(fill.reply().status, Status::NotStored) << step_count;
    EXPECT_EQ(node.items.get_value(key), step_count < 2 ? "new" : "absent") << step_count;
  }
}

TEST_F(FillFencingTest, NewerMissDoesNotValidateOlderFill) {
  get_value(route, "k", &client);
  execute(other_sidecar, make_delete_request(), "k");
  get_value(route, "k", &other_client);
  EXPECT_EQ(fill_key("k", client), Status::NotStored);
  EXPECT_EQ(fill_key("k", other_client), Status::Ok);
}

TEST_F(FillFencingTest, RejectedStoreFromAnotherConnectionAlsoDeletesKey) {
  get_value(route, "k", &client);
  set_value(other_sidecar, "k", "new");
  EXPECT_EQ(fill_key("k", other_client), Status::NotStored);
  EXPECT_EQ(node.items.get_value("k"), "absent");
  EXPECT_EQ(fill_key("k", other_client), Status::Ok);
}

TEST_F(FillFencingTest, StoreAfterMissRecordExpiresIsOrdinaryWrite) {
  get_value(route, "k", &client);
  execute(other_sidecar, make_delete_request(), "k");
  worker.advance_time(60s);
  EXPECT_EQ(fill_key("k", client), Status::Ok);
}

TEST_F(FillFencingTest, FillFailsIfAnyOfItsStepsFails) {
  for (int step_count = 0; step_count < 4; ++step_count) {
    const std::string key = std::to_string(step_count);
    get_value(route, key, &client);
    const TestCall& fill = submit(route, make_store("fill"), key, &client);
    for (int step = 0; step < step_count; ++step) node.serve_call();
    node.fail_call();
    serve_all();
    EXPECT_EQ(fill.reply().status, Status::NodeFailed) << step_count;
    EXPECT_EQ(node.items.get_value(key), "absent") << step_count;
  }
}

TEST_F(FillFencingTest, HandlesNodeFailureAtEachStep) {
  expect_ordering(route, Ordering::PerKey);
  check_faults_at_each_step(route);
}

}  // namespace
}  // namespace mcsidecar
