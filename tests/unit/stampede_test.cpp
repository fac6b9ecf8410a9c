// The timing guarantees of stampede protection, through an engine with a manual clock.
#include <gtest/gtest.h>

#include "patterns/stampede/key_family_table.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

const std::string kOneNode = "pools: {main: {nodes: [a:1]}}\n";
const std::string kMiss = "END\r\n";

TEST(SingleFlightTiming, WaiterReceivesExternalFillWithinFiveMilliseconds) {
  EngineHarness harness(kOneNode);
  FakeTransport& loader = harness.connect_client();
  FakeTransport& waiter = harness.connect_client();
  for (Duration load_time = 0ms; load_time < 195ms; load_time += 7300us) {
    const std::string key = "page:" + std::to_string(load_time.count());
    ASSERT_EQ(harness.send_and_receive(loader, "get " + key + "\r\n"), kMiss);
    harness.send(waiter, "get " + key + "\r\n");
    harness.advance_time(load_time);
    ASSERT_EQ(waiter.take_written(), "");
    harness.get_server("a").items.put(key, "v");
    harness.advance_time(5ms);
    ASSERT_EQ(waiter.take_written(), "VALUE " + key + " 0 1\r\nv\r\nEND\r\n");
  }
}

TEST(SingleFlightTiming, WaitEndsAtMaxWaitWhenNodeIsUnresponsive) {
  EngineHarness harness("pools: {main: {nodes: [a:1], timeout: 5s}}");
  FakeTransport& waiter = harness.connect_client();
  ASSERT_EQ(harness.send_and_receive(harness.connect_client(), "get k\r\n"), kMiss);
  harness.send(waiter, "get k\r\n");
  harness.get_server("a").mode = FakeServer::Mode::Unresponsive;
  harness.advance_time(199ms);
  EXPECT_EQ(waiter.take_written(), "");
  harness.advance_time(1ms);
  EXPECT_EQ(waiter.take_written(), kMiss);
}

TEST(RefreshEarly, ValueWithTtlBelowRefreshLeadIsNotRefreshedImmediately) {
  EngineHarness harness(kOneNode + "routes: [{prefix: '', stampede: {refresh_early: true}}]");
  FakeTransport& client = harness.connect_client();
  ASSERT_EQ(harness.send_and_receive(client, "get slow\r\n"), kMiss);
  harness.advance_time(20s);
  ASSERT_EQ(harness.send_and_receive(client, "set slow 0 600 1\r\nv\r\n"), "STORED\r\n");

  const auto count_misses_after_external_store = [&] {
    harness.get_server("a").items.put("brief", "v", 0, 10);
    int miss_count = 0;
    for (int read = 0; read < 5; ++read)
      miss_count += harness.send_and_receive(client, "get brief\r\n") == kMiss;
    return miss_count;
  };
  EXPECT_EQ(count_misses_after_external_store(), 1);
  EXPECT_EQ(count_misses_after_external_store(), 0);
  EXPECT_EQ(count_misses_after_external_store(), 0);
}

TEST(KeyFamilyTable, ClassifiesByFirstTwoSegmentsExcludingLast) {
  const auto families = std::make_unique<KeyFamilyTable>();
  const auto classify_key = [&](std::string_view key) {
    return families->classify_key({}, key, false, kTestStartTime);
  };
  EXPECT_EQ(classify_key("user:1001:friends:all"), classify_key("user/7/friends/new/page"));
  EXPECT_NE(classify_key("user:1001:friends:all"), classify_key("user:1001:posts:all"));
  EXPECT_EQ(classify_key("ban:alice"), classify_key("ban:bob"));
  EXPECT_NE(classify_key("ban:alice"),
            families->classify_key({}, "ban:alice", true, kTestStartTime));
}

TEST(KeyFamilyTable, SeparatesRecurringPrefixFromUniquePrefixes) {
  const auto families = std::make_unique<KeyFamilyTable>();
  const auto classify_key = [&](const std::string& key) {
    return families->classify_key({}, key, false, kTestStartTime);
  };
  const auto classify_unique_name = [&](int number) {
    std::string name;
    for (const char digit : std::to_string(number)) name += static_cast<char>('a' + digit - '0');
    return classify_key(name + ":profile");
  };
  for (int number = 0; number < 100; ++number) classify_unique_name(number);
  const StateKey overflow_family = classify_unique_name(100);
  for (int wait = 0; wait < 4; ++wait)
    families->get_policy(overflow_family, kTestStartTime).record_wait_timeout();
  for (int number = 101; number < 1000; ++number) {
    ASSERT_EQ(classify_unique_name(number), overflow_family);
    classify_key("session:" + std::to_string(number));
  }
  EXPECT_NE(classify_key("session:1"), overflow_family);
  EXPECT_FALSE(families->get_policy(overflow_family, kTestStartTime).is_wait_enabled());
  EXPECT_TRUE(families->get_policy(classify_key("session:1"), kTestStartTime).is_wait_enabled());
}

}  // namespace
}  // namespace mcsidecar
