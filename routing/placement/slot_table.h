// Native placement's table: the owner of each of 2^20 slots, as a bit-packed array.
//
// A node has one virtual node for each unit of weight. Each virtual node ranks the slots by a
// permutation keyed by the node's label, and a slot belongs to the virtual node that ranks it
// lowest. A slot therefore moves only to a node that is added or from one that is removed. The
// arithmetic is integer-only. Every constant determines where items are stored, and must never
// change.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "routing/pool_options.h"

namespace mcsidecar {

using NodeIndex = uint16_t;  // An index into PoolOptions::nodes.

class SlotTable {
 public:
  static constexpr unsigned kSlotBits = 20;
  static constexpr uint32_t kSlotCount = 1U << kSlotBits;

  explicit SlotTable(std::span<const NodeOptions> nodes);

  NodeIndex find_owner(uint64_t hash) const {
    const uint64_t bit = (hash >> (64 - kSlotBits)) * entry_bits_;
    return static_cast<NodeIndex>((words_[bit / 64] >> (bit % 64)) & entry_mask_);
  }

 private:
  void set_owner(uint32_t slot, NodeIndex node);

  unsigned entry_bits_;  // A power of two, so that no entry spans two words; 0 for one node.
  unsigned entry_mask_ = (1U << entry_bits_) - 1;
  std::vector<uint64_t> words_;
};

}  // namespace mcsidecar
