// A four-way set-associative table of fixed size. When a set is full, the entry with the earliest
// `keep_until` is evicted. Any insertion can evict any entry, so a coroutine must look an entry up
// again after it suspends.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "routing/state_store.h"

namespace mcsidecar {

template <typename Entry, size_t Capacity>
class SetAssociativeCache {
 public:
  Entry* find(StateKey key) {
    const size_t first = get_first_slot(key);
#pragma GCC unroll 4
    for (size_t way = 0; way < kWayCount; ++way) {
      if (tags_[first + way] == get_tag(key)) return &entries_[first + way];
    }
    return nullptr;
  }

  Entry& find_or_insert(StateKey key) {
    if (Entry* entry = find(key)) return *entry;
    const auto set = entries_.begin() + static_cast<std::ptrdiff_t>(get_first_slot(key));
    const auto victim = std::ranges::min_element(set, set + kWayCount, {}, &Entry::keep_until);
    tags_[static_cast<size_t>(victim - entries_.begin())] = get_tag(key);
    return *victim = Entry{};
  }

  void erase(Entry& entry) {
    tags_[static_cast<size_t>(&entry - entries_.data())] = 0;
    entry = Entry{};
  }

 private:
  static constexpr size_t kWayCount = 4;

  // The low bits select the set, so the lowest bit of the tag is free to mean "occupied".
  static uint64_t get_tag(StateKey key) { return key.hash() | 1; }
  static size_t get_first_slot(StateKey key) {
    return key.hash() % (Capacity / kWayCount) * kWayCount;
  }

  std::array<uint64_t, Capacity> tags_{};
  std::array<Entry, Capacity> entries_{};
};

}  // namespace mcsidecar
