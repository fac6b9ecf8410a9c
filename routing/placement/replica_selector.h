// Selects a key's replicas after the primary. Each is a node that is not yet selected, in a zone
// with the fewest replicas. The result does not depend on the order of the nodes. The algorithm and
// its constants determine where items are stored, so they must never change.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "routing/placement/placement.h"

namespace mcsidecar {

class ReplicaSelector {
 public:
  explicit ReplicaSelector(std::span<const NodeOptions> nodes);

  // `replicas[0]` is the primary; this fills the rest. `sample_node` maps a hash to a node, with a
  // probability proportional to the node's weight.
  template <typename SampleNode>
  void select_replicas(uint64_t hash, std::span<NodeIndex> replicas, SampleNode sample_node) const {
    for (size_t count = 1; count < replicas.size(); ++count) {
      const auto selected = replicas.first(count);
      const size_t min_zone_count = get_min_zone_count(selected);
      NodeIndex node = sample_node(next_random(hash));
      for (unsigned i = 1; i < kMaxSamples && !is_eligible(node, selected, min_zone_count); ++i)
        node = sample_node(next_random(hash));
      replicas[count] = is_eligible(node, selected, min_zone_count)
                            ? node
                            : select_by_scan(next_random(hash), selected, min_zone_count);
    }
  }

  // A `sample_node` function for placements that have no SlotTable.
  NodeIndex sample_by_weight(uint64_t hash) const;

 private:
  using NodeSpan = std::span<const NodeIndex>;

  // With very unequal weights, sampling may never find an eligible node. After this many samples,
  // select_by_scan() is used.
  static constexpr unsigned kMaxSamples = 16;

  static uint64_t next_random(uint64_t& state);
  size_t count_replicas_in_zone(uint16_t zone, NodeSpan selected) const;
  size_t get_min_zone_count(NodeSpan selected) const;
  bool is_eligible(NodeIndex node, NodeSpan selected, size_t min_zone_count) const;
  NodeIndex select_by_scan(uint64_t hash, NodeSpan selected, size_t min_zone_count) const;

  std::vector<NodeIndex> nodes_by_label_;
  std::vector<uint64_t> cumulative_weights_;  // Parallel to nodes_by_label_.
  std::vector<uint16_t> node_zones_;          // The zone index of each node.
  std::vector<size_t> zone_sizes_;
};

}  // namespace mcsidecar
