#include "proxy/stats/hot_key_tracker.h"

#include <gtest/gtest.h>

#include <functional>

namespace mcsidecar {
namespace {

class HotKeyTrackerTest : public testing::Test {
 protected:
  // Records `rate` requests per second. `make_key` maps a request's index to its key.
  void record_requests(int rate, int seconds, const std::function<std::string(int)>& make_key) {
    for (int index = 0; index < rate * seconds; ++index) {
      now_ += Duration(1s) / rate;
      tracker_.record_request(HashedKey(make_key(index)), now_);
    }
  }
  std::vector<HotKey> get_hottest_keys() const { return tracker_.get_hottest_keys(10, now_); }

  HotKeyTracker tracker_;
  Instant now_ = Instant() + 1h;
};

TEST_F(HotKeyTrackerTest, FindsHotKeysAndTheirRatesInAScan) {
  record_requests(64000, 5, [](int index) -> std::string {
    if (index % 8 == 0) return "hottest";
    return index % 32 == 1 ? "hot" : "scan:" + std::to_string(index);
  });
  ASSERT_GE(get_hottest_keys().size(), 2);
  EXPECT_EQ(get_hottest_keys()[0].key, "hottest");
  EXPECT_NEAR(get_hottest_keys()[0].rate, 8000, 1200);
  EXPECT_EQ(get_hottest_keys()[1].key, "hot");
  EXPECT_NEAR(get_hottest_keys()[1].rate, 2000, 600);
}

TEST_F(HotKeyTrackerTest, CountsEveryRequestAtLightLoad) {
  record_requests(
      10, 5, [](int index) { return index % 2 == 0 ? "hot" : "once:" + std::to_string(index); });
  ASSERT_EQ(get_hottest_keys().size(), 1);
  EXPECT_NEAR(get_hottest_keys()[0].rate, 5, 0.5);
}

TEST_F(HotKeyTrackerTest, EvictsKeysWhoseRateDecayed) {
  record_requests(1000, 5, [](int) { return "old"; });
  record_requests(100, 30, [](int) { return "new"; });
  EXPECT_EQ(get_hottest_keys().at(0).key, "new");
  now_ += 2min;
  EXPECT_TRUE(get_hottest_keys().empty());
}

}  // namespace
}  // namespace mcsidecar
