#include "patterns/gutter/gutter_backend.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class GutterTest : public PatternFixture {
 protected:
  GutterTest() { node.is_available = false; }

  Pool& gutter_pool = add_pool(1);
  FakeNode& gutter_node = get_first_node(gutter_pool);
  Backend& route = make_backend<GutterBackend>(pool, gutter_pool, options);
};

TEST_F(GutterTest, IsUnusedWhileNodeIsUp) {
  node.is_available = true;
  expect_ordering(route, Ordering::PerKey);
  check_faults_at_each_step(route);
  EXPECT_TRUE(gutter_node.submitted_keys.empty());
}

TEST_F(GutterTest, ServesOnlyGetSetAndDeleteDuringOutage) {
  for (const auto& [name, request] : make_commands("1")) {
    set_value(route, "k", "1");
    const bool is_served = request.op == Op::Get || name == "set" || name == "delete";
    EXPECT_EQ(get_status(route, request, "k"), is_served ? Status::Ok : Status::NodeDown) << name;
    EXPECT_EQ(get_value(route, "k"), name == "delete" ? "miss" : "1") << name;
  }
}

TEST_F(GutterTest, StoresTimestampPrefixAndHidesItFromReader) {
  set_value(route, "k", "v");
  EXPECT_EQ(gutter_node.items.get_value("k~mcs~g0"), std::string("\0\0\x01\xa3\x18\x5c\x50\0v", 9));
  const Reply& reply = execute(route, make_get_request(kSize | kCas), "k").reply();
  EXPECT_EQ(reply.size, 1U);
  EXPECT_EQ(reply.cas, kUnmatchableCas);
  gutter_node.items.put("k~mcs~g0", "short");
  EXPECT_EQ(get_value(route, "k"), "miss");
}

TEST_F(GutterTest, CapsTtlAtGutterTtl) {
  const auto now = static_cast<int32_t>(worker.unix_time());
  for (const auto& [ttl, stored_ttl] : {std::pair(0, 10), {3, 3}, {600, 10}, {now + 4, 4}}) {
    execute(route, make_store("v", ttl), "k");
    EXPECT_EQ(gutter_node.items.find("k~mcs~g0")->ttl, stored_ttl) << ttl;
  }
}

TEST_F(GutterTest, ItemFromEarlierOutageIsMiss) {
  set_value(route, "k", "v");
  node.outage_start += 1ms;
  EXPECT_EQ(get_value(route, "k"), "miss");
}

TEST_F(GutterTest, SetFailsIfPrimaryQueuesNoInvalidation) {
  set_value(route, "k", "old");
  TestCall set(make_store("new"), "k");
  set.options.skip_invalidation_on_failure = true;
  route.submit(set);
  worker.run_until_idle();
  serve_all();
  EXPECT_EQ(set.reply().status, Status::NodeDown);
  EXPECT_EQ(get_value(route, "k"), "miss");
}

TEST_F(GutterTest, GutterFailureIsReportedAsNodeDown) {
  for (const Request& request :
       {make_get_request(kValue), make_store("v"), make_delete_request()}) {
    const TestCall& call = submit(route, request, "k");
    gutter_node.fail_call();
    EXPECT_EQ(call.reply().status, Status::NodeDown);
  }
}

}  // namespace
}  // namespace mcsidecar
