#include "proxy/stats/hot_key_tracker.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace mcsidecar {

namespace {

constexpr double kDecaySeconds = 10;
constexpr Duration kDecayInterval = 250ms;
constexpr double kSamplesPerSecond = 1000;
constexpr double kMaxMeanSampleInterval = 64;
constexpr double kMinSampleCount = 2.5;

// The fraction of a weight that remains after `time`.
double compute_decay_factor(Duration time) {
  return std::exp(-to_seconds(time) / kDecaySeconds);
}

}  // namespace

void HotKeyTracker::record_sample(const HashedKey& key, Instant now) {
  requests_since_decay_ += sample_interval_;
  if (now - decayed_at_ >= kDecayInterval) decay_counters(now);

  const auto set =
      std::span(counters_).subspan(key.hash % (kSlotCount / kWayCount) * kWayCount, kWayCount);
  auto counter = std::ranges::find(set, key.hash, &KeyCounter::hash);
  if (counter == set.end()) {
    counter = std::ranges::min_element(set, {}, &KeyCounter::weight);
    *counter = {key.hash, counter->weight, counter->weight};
    KeySlot& key_slot = key_slots_[static_cast<size_t>(&*counter - counters_.data())];
    key_slot.insertion_time = now;
    key_slot.key = key.bytes;
  }
  counter->weight += static_cast<float>(sample_interval_);
  // The interval is random, to avoid aliasing with an app that requests keys in a fixed cycle.
  requests_until_sample_ = sample_interval_ =
      1 + static_cast<uint32_t>(random_()) % (2 * mean_sample_interval_ - 1);
}

void HotKeyTracker::decay_counters(Instant now) {
  const Duration elapsed = now - std::exchange(decayed_at_, now);
  const double rate = std::exchange(requests_since_decay_, 0) / to_seconds(elapsed);
  mean_sample_interval_ =
      static_cast<uint32_t>(std::clamp(rate / kSamplesPerSecond, 1.0, kMaxMeanSampleInterval));
  const auto factor = static_cast<float>(compute_decay_factor(elapsed));
  for (KeyCounter& counter : counters_) {
    counter.weight *= factor;
    counter.inherited_weight *= factor;
  }
}

std::vector<HotKey> HotKeyTracker::get_hottest_keys(size_t count, Instant now) const {
  std::vector<HotKey> keys;
  for (size_t slot = 0; slot < kSlotCount; ++slot) {
    const KeyCounter& counter = counters_[slot];
    const double requests =
        (counter.weight - counter.inherited_weight) * compute_decay_factor(now - decayed_at_);
    if (requests < kMinSampleCount * mean_sample_interval_) continue;
    const Duration tracked_time = std::max<Duration>(now - key_slots_[slot].insertion_time, 1s);
    const double window = kDecaySeconds * (1 - compute_decay_factor(tracked_time));
    keys.push_back({std::string(key_slots_[slot].key.view()), requests / window});
  }
  std::ranges::sort(keys, std::greater(), &HotKey::rate);
  keys.resize(std::min(count, keys.size()));
  return keys;
}

}  // namespace mcsidecar
