#include "routing/placement/replica_selector.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string_view>

namespace mcsidecar {

ReplicaSelector::ReplicaSelector(std::span<const NodeOptions> nodes)
    : nodes_by_label_(nodes.size()) {
  std::iota(nodes_by_label_.begin(), nodes_by_label_.end(), NodeIndex{0});
  std::ranges::sort(nodes_by_label_, {}, [&](NodeIndex node) { return nodes[node].label(); });
  uint64_t total = 0;
  for (const NodeIndex node : nodes_by_label_)
    cumulative_weights_.push_back(total += nodes[node].weight);

  std::map<std::string_view, uint16_t> zones;
  for (const NodeOptions& node : nodes) {
    const auto [zone, is_new] = zones.emplace(node.zone, zones.size());
    if (is_new) zone_sizes_.push_back(0);
    node_zones_.push_back(zone->second);
    ++zone_sizes_[zone->second];
  }
}

NodeIndex ReplicaSelector::sample_by_weight(uint64_t hash) const {
  const auto found =
      std::ranges::upper_bound(cumulative_weights_, hash % cumulative_weights_.back());
  return nodes_by_label_[found - cumulative_weights_.begin()];
}

// SplitMix64.
uint64_t ReplicaSelector::next_random(uint64_t& state) {
  uint64_t x = state += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

size_t ReplicaSelector::count_replicas_in_zone(uint16_t zone, NodeSpan selected) const {
  return std::ranges::count(selected, zone, [&](NodeIndex node) { return node_zones_[node]; });
}

// The minimum replica count among the zones that still have an unselected node.
size_t ReplicaSelector::get_min_zone_count(NodeSpan selected) const {
  if (zone_sizes_.size() > selected.size()) return 0;
  size_t min_count = selected.size();
  for (size_t zone = 0; zone < zone_sizes_.size(); ++zone) {
    const size_t replica_count = count_replicas_in_zone(static_cast<uint16_t>(zone), selected);
    if (replica_count < zone_sizes_[zone]) min_count = std::min(min_count, replica_count);
  }
  return min_count;
}

bool ReplicaSelector::is_eligible(NodeIndex node, NodeSpan selected, size_t min_zone_count) const {
  return std::ranges::find(selected, node) == selected.end() &&
         count_replicas_in_zone(node_zones_[node], selected) == min_zone_count;
}

NodeIndex ReplicaSelector::select_by_scan(uint64_t hash, NodeSpan selected,
                                          size_t min_zone_count) const {
  // Selects uniformly among the eligible nodes. The first one after a random index is biased.
  const auto is_candidate = [&](NodeIndex node) {
    return is_eligible(node, selected, min_zone_count);
  };
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): at least one node is eligible.
  uint64_t skip_count = hash % std::ranges::count_if(nodes_by_label_, is_candidate);
  return *std::ranges::find_if(
      nodes_by_label_, [&](NodeIndex node) { return is_candidate(node) && skip_count-- == 0; });
}

}  // namespace mcsidecar
