#include "proxy/downstream/ordering_tracker.h"

#include <boost/unordered/unordered_flat_map.hpp>

namespace mcsidecar {

namespace {

bool has_effect(const BatchEntry& entry) {
  return entry.request().op != Op::Get && entry.request().op != Op::None;
}

}  // namespace

class OrderingTracker::KeyCounts {
 public:
  struct Counts {
    int fetch_count = 0;
    int effect_count = 0;
  };

  explicit KeyCounts(MemoryPool& memory) : counts_(Allocator(memory)) {}

  Counts get(const BatchEntry& entry) const {
    const auto found = counts_.find(entry.key().hash);
    return found == counts_.end() ? Counts{} : found->second;
  }

  // `change` is 1 or -1.
  void update(const BatchEntry& entry, int change) {
    Counts& counts = counts_[entry.key().hash];
    if (entry.request().is_fetch()) counts.fetch_count += change;
    if (has_effect(entry)) counts.effect_count += change;
    if (counts.fetch_count == 0 && counts.effect_count == 0) counts_.erase(entry.key().hash);
  }

 private:
  using Allocator = PoolAllocator<std::pair<const uint64_t, Counts>>;
  boost::unordered_flat_map<uint64_t, Counts, std::hash<uint64_t>, std::equal_to<>, Allocator>
      counts_;
};

OrderingTracker::OrderingTracker(MemoryPool& memory) : memory_(memory) {}
OrderingTracker::~OrderingTracker() = default;

bool OrderingTracker::can_submit(const BatchEntry& entry, Ordering ordering,
                                 const BatchEntry& oldest) {
  if (fetch_count_ + effect_count_ == 0) return true;
  if (has_barrier_ || ordering == Ordering::Barrier) return false;
  const bool waits_for_fetches = has_effect(entry) && fetch_count_ > 0;
  const bool waits_for_effects = ordering == Ordering::PerKey && effect_count_ > 0;
  if (!waits_for_fetches && !waits_for_effects) return true;

  if (!key_counts_) {
    key_counts_ = make_pooled<KeyCounts>(memory_, memory_);
    for (const BatchEntry* earlier = &oldest; earlier != &entry; earlier = earlier->next) {
      key_counts_->update(*earlier, 1);
    }
  }
  const KeyCounts::Counts counts = key_counts_->get(entry);
  return !(waits_for_fetches && counts.fetch_count > 0) &&
         !(waits_for_effects && counts.effect_count > 0);
}

void OrderingTracker::add(const BatchEntry& entry, Ordering ordering) {
  if (entry.request().is_fetch()) ++fetch_count_;
  if (has_effect(entry)) ++effect_count_;
  has_barrier_ |= ordering == Ordering::Barrier;
  if (key_counts_) key_counts_->update(entry, 1);
}

void OrderingTracker::remove_tracked(const BatchEntry& entry) {
  if (entry.request().is_fetch()) --fetch_count_;
  if (has_effect(entry)) --effect_count_;
  if (key_counts_) key_counts_->update(entry, -1);
  if (fetch_count_ + effect_count_ > 0) return;
  has_barrier_ = false;
  key_counts_.reset();
}

}  // namespace mcsidecar
