#include "patterns/stampede/key_family_table.h"

#include <algorithm>

#include "proxy/base/hash.h"

namespace mcsidecar {

namespace {

// Once a family has kMaxChildCount children, a new word is treated as a variable part of the key
// until it has occurred kMinOccurrenceCount times.
constexpr uint32_t kMaxChildCount = 48;
constexpr uint32_t kMinOccurrenceCount = 16;

bool is_letter(char byte) {
  return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

// Removes and returns the next word that has only letters and is not the last word of `key`.
std::string_view take_family_word(std::string_view& key) {
  size_t start = 0;
  bool has_only_letters = true;
  for (size_t index = 0; index < key.size(); ++index) {
    const char byte = key[index];
    if (is_letter(byte)) continue;
    if ((byte >= '0' && byte <= '9') || static_cast<unsigned char>(byte) > '~') {
      has_only_letters = false;
    } else if (has_only_letters && index > start) {
      const std::string_view word = key.substr(start, index - start);
      key.remove_prefix(index + 1);
      return word;
    } else {
      start = index + 1;
      has_only_letters = true;
    }
  }
  key = {};
  return {};
}

}  // namespace

bool WaitPolicyState::try_consume_lease() {
  if (lease_budget_ == 0) return false;
  --lease_budget_;
  return true;
}

void WaitPolicyState::record_wait_hit() {
  penalty_ = kMinPenalty;
  score_ = std::min(std::max(score_, 0) + 2, kMaxScore);
}

void WaitPolicyState::record_duplicate_load() {
  score_ = std::min(score_ + 2, kMaxScore);
}

void WaitPolicyState::record_wait_timeout() {
  if (score_ != 1) {
    score_ = std::max(score_ - 1, std::min(score_, -kMinPenalty));
    return;
  }
  score_ = -penalty_;
  penalty_ = std::min(penalty_ * 2 + 1, kMaxPenalty);
}

WaitPolicyState WaitPolicyState::make_child_state() const {
  WaitPolicyState child;
  child.lease_budget_ = lease_budget_;
  return child;
}

StateKey KeyFamilyTable::classify_key(RouteId route, std::string_view key, bool is_hot,
                                      Instant now) {
  // The roots differ in more than the lowest bit, which the table's tags ignore.
  const StateKey root = route.make_key(is_hot ? 2 : 0);
  const StateKey family = get_child(route, root, take_family_word(key), now);
  const std::string_view second_word = take_family_word(key);
  return second_word.empty() ? family : get_child(route, family, second_word, now);
}

StateKey KeyFamilyTable::get_child(RouteId route, StateKey parent_key, std::string_view word,
                                   Instant now) {
  const StateKey child_key = route.make_key(combine_hashes(hash_bytes(word), parent_key.hash()));
  if (Family* existing = table_.find(child_key); existing != nullptr && existing->is_distinct) {
    existing->keep_until = now;
    return child_key;
  }
  Family& parent = get_family(parent_key, now);
  const bool is_full = parent.child_count == kMaxChildCount;
  if (!is_full) ++parent.child_count;
  const WaitPolicyState policy = is_full ? parent.policy.make_child_state() : WaitPolicyState();

  // `keep_until` stays zero until it is distinct, so variable words evict only each other.
  Family& child = table_.find_or_insert(child_key);
  if (is_full && ++child.occurrence_count < kMinOccurrenceCount) return parent_key;
  child = {.keep_until = now, .policy = policy, .is_distinct = true};
  return child_key;
}

KeyFamilyTable::Family& KeyFamilyTable::get_family(StateKey key, Instant now) {
  Family& family = table_.find_or_insert(key);
  family.keep_until = now;
  return family;
}

}  // namespace mcsidecar
