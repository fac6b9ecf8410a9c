#include "routing/placement/slot_table.h"

#include <algorithm>
#include <bit>
#include <string>

#include "proxy/base/hash.h"

namespace mcsidecar {
namespace {

constexpr unsigned kBits = SlotTable::kSlotBits;
constexpr uint32_t kSlotCount = SlotTable::kSlotCount;
constexpr uint32_t kMask = kSlotCount - 1;

constexpr uint32_t compute_modular_inverse(uint32_t odd) {
  uint32_t inverse = odd;
  for (int i = 0; i < 4; ++i) inverse *= 2 - odd * inverse;  // Newton's method, modulo 2^32.
  return inverse;
}

// An involution on 20-bit values.
constexpr uint32_t fold(uint32_t x) {
  return x ^ (x >> (kBits / 2));
}

template <uint32_t kOdd>
constexpr uint32_t mix(uint32_t x, uint64_t key) {
  return fold(((x ^ static_cast<uint32_t>(key)) * kOdd) & kMask);
}

template <uint32_t kOdd>
constexpr uint32_t unmix(uint32_t x, uint64_t key) {
  constexpr uint32_t kInverse = compute_modular_inverse(kOdd);
  return ((fold(x) * kInverse) ^ static_cast<uint32_t>(key)) & kMask;
}

struct VirtualNode {
  static constexpr uint32_t kA = 0x9E377;
  static constexpr uint32_t kB = 0x85EBD;
  static constexpr uint32_t kC = 0xC2B2B;

  uint32_t get_slot(uint32_t rank) const {
    return mix<kC>(mix<kB>(mix<kA>(rank, key), key >> kBits), key >> (2 * kBits));
  }
  uint32_t get_rank(uint32_t slot) const {
    return unmix<kA>(unmix<kB>(unmix<kC>(slot, key >> (2 * kBits)), key >> kBits), key);
  }

  uint64_t key;
  NodeIndex node;
};

// The order of the result breaks ties between equal ranks, so it is independent of that of `nodes`.
std::vector<VirtualNode> make_virtual_nodes(std::span<const NodeOptions> nodes) {
  std::vector<VirtualNode> virtual_nodes;
  for (size_t node = 0; node < nodes.size(); ++node) {
    const std::string label = nodes[node].label();
    for (uint32_t unit = 0; unit < nodes[node].weight; ++unit) {
      virtual_nodes.push_back({hash_bytes_with_seed(label, unit), static_cast<NodeIndex>(node)});
    }
  }
  std::ranges::sort(virtual_nodes, [&](const VirtualNode& a, const VirtualNode& b) {
    return a.key != b.key ? a.key < b.key : nodes[a.node].label() < nodes[b.node].label();
  });
  return virtual_nodes;
}

NodeIndex find_lowest_rank_node(std::span<const VirtualNode> virtual_nodes, uint32_t slot) {
  uint32_t lowest_rank = kSlotCount;
  NodeIndex lowest_rank_node = 0;
  for (const VirtualNode& virtual_node : virtual_nodes) {
    const uint32_t rank = virtual_node.get_rank(slot);
    lowest_rank_node = rank < lowest_rank ? virtual_node.node : lowest_rank_node;
    lowest_rank = std::min(rank, lowest_rank);
  }
  return lowest_rank_node;
}

unsigned compute_entry_bits(size_t node_count) {
  return node_count == 1 ? 0 : std::bit_ceil(static_cast<unsigned>(std::bit_width(node_count - 1)));
}

}  // namespace

SlotTable::SlotTable(std::span<const NodeOptions> nodes)
    : entry_bits_(compute_entry_bits(nodes.size())),
      words_(std::max(1U, kSlotCount / 64 * entry_bits_)) {
  if (entry_bits_ == 0) return;
  const std::vector<VirtualNode> virtual_nodes = make_virtual_nodes(nodes);
  std::vector<bool> is_assigned(kSlotCount);

  // While most slots are unassigned, iterating over the ranks is cheapest. For the remaining slots
  // it is cheaper to compute every virtual node's rank. Both methods select the same owner.
  size_t unassigned_count = kSlotCount;
  for (uint32_t rank = 0; unassigned_count > kSlotCount / virtual_nodes.size(); ++rank) {
    for (const VirtualNode& virtual_node : virtual_nodes) {
      const uint32_t slot = virtual_node.get_slot(rank);
      if (is_assigned[slot]) continue;
      is_assigned[slot] = true;
      set_owner(slot, virtual_node.node);
      --unassigned_count;
    }
  }
  for (uint32_t slot = 0; slot < kSlotCount; ++slot) {
    if (!is_assigned[slot]) set_owner(slot, find_lowest_rank_node(virtual_nodes, slot));
  }
}

void SlotTable::set_owner(uint32_t slot, NodeIndex node) {
  const uint32_t bit = slot * entry_bits_;
  words_[bit / 64] |= uint64_t{node} << (bit % 64);
}

}  // namespace mcsidecar
