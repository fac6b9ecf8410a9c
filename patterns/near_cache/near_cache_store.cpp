#include "patterns/near_cache/near_cache_store.h"

#include <algorithm>
#include <bit>

namespace mcsidecar {

namespace {

constexpr size_t kCacheLineSize = 64;
constexpr size_t kMinStoreSize = 512;
constexpr uint8_t kMaxSketchCount = 15;
// Read counts halve this often.
constexpr Duration kHalfLife = 4s;
// An insertion fails after the hand has passed this many retained entries.
constexpr int kMaxSkippedEntries = 4;

size_t align_size(size_t size) {
  return (size + alignof(NearCacheEntry) - 1) / alignof(NearCacheEntry) * alignof(NearCacheEntry);
}

bool should_retain(const NearCacheEntry& entry, uint8_t new_read_count, Instant now) {
  if (entry.key_size == 0 || now >= entry.expires_at) return false;
  return entry.read_count >> std::min<int64_t>((now - entry.read_at) / kHalfLife, 8) >=
         new_read_count;
}

}  // namespace

NearCacheStore::NearCacheStore(size_t size)
    : counts_(std::bit_floor(std::max(size / 32, kCacheLineSize))),
      buckets_(std::bit_floor(std::max(size, kMinStoreSize) / 256)),
      capacity_(align_size(std::max(size, kMinStoreSize) - counts_.size() -
                           buckets_.size() * sizeof(void*) - alignof(NearCacheEntry))),
      ring_(std::make_unique_for_overwrite<char[]>(capacity_)) {
  new (ring_.get()) NearCacheEntry{.slot_size = capacity_};
}

// A count-min sketch. A key's four counters are in one cache line.
uint8_t NearCacheStore::count_read(uint64_t hash, Instant now) {
  if (++reads_since_halving_ > counts_.size() / 8 || now - halved_at_ >= kHalfLife) {
    for (uint8_t& count : counts_) count /= 2;
    reads_since_halving_ = 0;
    halved_at_ = now;
  }
  uint8_t* line = &counts_[(hash * kCacheLineSize) & (counts_.size() - 1)];
  std::array<uint8_t*, 4> counts{};
  uint8_t min_count = kMaxSketchCount - 1;
  for (size_t row = 0; row < counts.size(); ++row) {
    counts[row] = line + row * 16 + (hash >> (48 + row * 4)) % 16;
    min_count = std::min(min_count, *counts[row]);
  }
  ++min_count;
  for (uint8_t* count : counts) *count = std::max(*count, min_count);
  return min_count;
}

NearCacheEntry* NearCacheStore::find(const HashedKey& key) {
  NearCacheEntry* entry = get_bucket(key.hash);
  while (entry != nullptr && (entry->hash != key.hash || entry->key() != key.bytes)) {
    entry = entry->next;
  }
  return entry;
}

NearCacheEntry* NearCacheStore::insert(const HashedKey& key, std::string_view value,
                                       uint8_t read_count, Instant now) {
  const size_t slot_size = align_size(sizeof(NearCacheEntry) + key.bytes.size() + value.size());
  NearCacheEntry* entry = find(key);
  if (entry != nullptr) erase(*entry);
  if (entry == nullptr || slot_size > entry->slot_size || slot_size < entry->slot_size / 2) {
    entry = slot_size > capacity_ / 4 ? nullptr : evict_and_allocate(slot_size, read_count, now);
  }
  if (entry == nullptr) return nullptr;
  *entry = {.next = get_bucket(key.hash),
            .slot_size = entry->slot_size,
            .hash = key.hash,
            .read_at = now,
            .size = static_cast<uint32_t>(value.size()),
            .key_size = static_cast<uint8_t>(key.bytes.size()),
            .read_count = read_count};
  get_bucket(key.hash) = entry;
  write_text(reinterpret_cast<char*>(entry + 1), key.bytes, value);
  return entry;
}

void NearCacheStore::erase(NearCacheEntry& entry) {
  NearCacheEntry** link = &get_bucket(entry.hash);
  while (*link != &entry) link = &(*link)->next;
  *link = entry.next;
  entry.key_size = 0;
}

NearCacheEntry* NearCacheStore::evict_and_allocate(size_t slot_size, uint8_t read_count,
                                                   Instant now) {
  size_t end = hand_;
  for (int skipped_count = 0; end - hand_ < slot_size;) {
    if (hand_ + slot_size > capacity_) hand_ = end = 0;
    const NearCacheEntry& entry = get_entry_at(end);
    end += entry.slot_size;
    if (!should_retain(entry, read_count, now)) continue;
    hand_ = end;
    if (++skipped_count == kMaxSkippedEntries) return nullptr;
  }
  for (size_t offset = hand_; offset < end; offset += get_entry_at(offset).slot_size) {
    if (get_entry_at(offset).key_size != 0) erase(get_entry_at(offset));
  }
  NearCacheEntry& entry = get_entry_at(hand_);
  const size_t unused_size = end - hand_ - slot_size;
  entry.slot_size = unused_size < sizeof(NearCacheEntry) ? slot_size + unused_size : slot_size;
  hand_ += entry.slot_size;
  if (hand_ < end) new (&get_entry_at(hand_)) NearCacheEntry{.slot_size = unused_size};
  return &entry;
}

}  // namespace mcsidecar
