#include "patterns/near_cache/near_cache_store.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace mcsidecar {
namespace {

constexpr size_t kStoreSize = size_t{64} << 10;

class NearCacheStoreTest : public testing::Test {
 protected:
  HashedKey get_key(int id) {
    return HashedKey(keys_.try_emplace(id, "key:" + std::to_string(id)).first->second);
  }
  bool insert_entry(int id, const std::string& value, uint8_t read_count, Duration ttl = 1h) {
    NearCacheEntry* entry = store_.insert(get_key(id), value, read_count, now_);
    if (entry != nullptr) entry->expires_at = now_ + ttl;
    return entry != nullptr;
  }
  void fill_with_hot_items() {
    for (int id = 0; id < 1000; ++id) insert_entry(id, std::string(100, 'v'), 200);
  }

  std::map<int, std::string> keys_;
  NearCacheStore store_{kStoreSize};
  Instant now_ = Instant() + 1h;
};

TEST_F(NearCacheStoreTest, StoresLatestValuesWithinSizeLimit) {
  std::mt19937 random(1);
  std::map<int, std::string> latest;
  for (int step = 0; step < 20000; ++step) {
    now_ += 1ms;
    const int id = static_cast<int>(random() % 300);
    latest[id].assign(random() % (size_t{2} << random() % 15), static_cast<char>(step));
    insert_entry(id, latest[id], static_cast<uint8_t>(random() % 16), 1ms * (random() % 500));
    if (step % 100 != 99) continue;
    size_t bytes = 0;
    for (const auto& [other_id, value] : latest) {
      const NearCacheEntry* entry = store_.find(get_key(other_id));
      if (entry == nullptr) continue;
      ASSERT_EQ(entry->value(), value);
      bytes += sizeof(NearCacheEntry) + entry->key_size + entry->size;
    }
    ASSERT_GT(bytes, 0);
    ASSERT_LE(bytes, kStoreSize);
  }
}

TEST_F(NearCacheStoreTest, EvictsOnlyForKeyWithHigherReadCount) {
  fill_with_hot_items();
  EXPECT_FALSE(insert_entry(-1, std::string(100, 'v'), 200));
  EXPECT_TRUE(insert_entry(-1, std::string(100, 'v'), 201));
}

TEST_F(NearCacheStoreTest, EvictsEntriesWhoseReadCountDecayed) {
  fill_with_hot_items();
  now_ += 1min;
  EXPECT_TRUE(insert_entry(-1, std::string(100, 'v'), 2));
}

TEST_F(NearCacheStoreTest, DistinguishesRepeatedReadsFromScan) {
  int false_positive_count = 0;
  for (int id = 0; id < 10000; ++id) {
    false_positive_count += store_.count_read(get_key(id).hash, now_) > 1 ? 1 : 0;
    if (id % 20 == 0) store_.count_read(get_key(-1).hash, now_);
  }
  EXPECT_LT(false_positive_count, 500);
  EXPECT_GT(store_.count_read(get_key(-1).hash, now_), 5);
}

}  // namespace
}  // namespace mcsidecar
