// The entries, hash index and read counts of one near cache, in memory that is allocated once.
//
// Entries are contiguous in a ring buffer, with CLOCK eviction: a new entry replaces those at the
// hand, unless one of them is unexpired and is read at least as often. So a scan cannot evict hot
// keys.
#pragma once

#include <memory>
#include <vector>

#include "proxy/base/time.h"
#include "proxy/protocol/message.h"

namespace mcsidecar {

// Followed in memory by its key and value.
struct NearCacheEntry {
  NearCacheEntry* next = nullptr;  // In its bucket.
  size_t slot_size = 0;            // Bytes to the next item in the ring.
  uint64_t hash = 0;
  uint64_t group_hash = 0;  // See NearCacheRoute::GroupHasher.
  Instant fetched_at;
  Instant refetch_at;
  Instant expires_at;
  Instant read_at;
  uint64_t cas = 0;
  int64_t ttl = 0;  // At `fetched_at`.
  uint32_t generation = 0;
  uint32_t flags = 0;
  uint32_t size = 0;
  uint8_t key_size = 0;  // 0 marks free space.
  uint8_t read_count = 0;
  bool has_no_recache_state = false;

  std::string_view key() const { return {reinterpret_cast<const char*>(this + 1), key_size}; }
  std::string_view value() const { return {key().data() + key_size, size}; }
};

class NearCacheStore {
 public:
  explicit NearCacheStore(size_t size);

  // Counts a read of a key that is not stored, and returns an estimate of its recent reads.
  uint8_t count_read(uint64_t hash, Instant now);

  NearCacheEntry* find(const HashedKey& key);
  // Replaces any entry for `key`. Returns null if `value` is too large or `read_count` is too low.
  // The caller fills in everything but the key, the value and the read count.
  NearCacheEntry* insert(const HashedKey& key, std::string_view value, uint8_t read_count,
                         Instant now);
  void erase(NearCacheEntry& entry);

 private:
  NearCacheEntry* evict_and_allocate(size_t slot_size, uint8_t read_count, Instant now);
  NearCacheEntry& get_entry_at(size_t offset) {
    return *reinterpret_cast<NearCacheEntry*>(ring_.get() + offset);
  }
  NearCacheEntry*& get_bucket(uint64_t hash) { return buckets_[hash & (buckets_.size() - 1)]; }

  std::vector<uint8_t> counts_;
  size_t reads_since_halving_ = 0;
  Instant halved_at_;
  std::vector<NearCacheEntry*> buckets_;
  size_t capacity_;
  std::unique_ptr<char[]> ring_;
  size_t hand_ = 0;
};

}  // namespace mcsidecar
