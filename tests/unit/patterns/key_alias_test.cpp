#include "patterns/key_alias/key_alias_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class KeyAliasTest : public PatternFixture {
 protected:
  Route& route = make_pattern<KeyAliasRoute>(pool);
};

TEST_F(KeyAliasTest, PlainKeyIsForwardedWithoutCopyingCall) {
  const TestCall& get = submit_get(route, "k~mcs~c1x");
  EXPECT_EQ(node.pending.at(0), &get);
}

TEST_F(KeyAliasTest, NoCommandCanAccessDerivedItem) {
  node.items.put("k~mcs~c1", "replica");
  for (const auto& [name, request] : make_commands("1")) {
    EXPECT_NE(execute(route, request, "k~mcs~c1").value(), "replica") << name;
    EXPECT_EQ(node.submitted_keys.back(), "k~mcs~c1~mcs~a0") << name;
  }
  EXPECT_EQ(node.items.get_value("k~mcs~c1"), "replica");
}

TEST_F(KeyAliasTest, BinaryKeyIsAliasedOnlyAboveBase64Limit) {
  for (const size_t size : {186, 187}) {
    const std::string key(size, ' ');
    set_value(route, key, "v");
    EXPECT_EQ(get_value(route, key), "v");
    EXPECT_EQ(node.submitted_keys.back() == key, size == 186);
  }
}

TEST_F(KeyAliasTest, RepliesInReverseOrderReachTheirOwnCalls) {
  set_value(route, "k~mcs~c1", "first");
  set_value(route, "k~mcs~c1~mcs~a0", "second");
  const TestCall& first = submit_get(route, "k~mcs~c1", &client);
  const TestCall& second = submit_get(route, "k~mcs~c1~mcs~a0");
  EXPECT_EQ(node.pending.at(0)->client, &client);
  node.serve_call(1);
  EXPECT_EQ(format_result(first) + " " + format_result(second), "pending second");
  node.serve_call();
  EXPECT_EQ(format_result(first), "first");
}

TEST_F(KeyAliasTest, OnlyAliasedKeyRequiresPerKeyOrdering) {
  expect_ordering(route, Ordering::PerKey, "k~mcs~c1");
  expect_ordering(route, Ordering::Pipelined);
  node.is_order_preserving = false;
  expect_ordering(route, Ordering::PerKey);
}

TEST_F(KeyAliasTest, HandlesNodeFailureAtEachStep) {
  check_faults_at_each_step(route, "~mcs~c1");
}

}  // namespace
}  // namespace mcsidecar
