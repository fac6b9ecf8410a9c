#include "routing/placement/placement.h"

#include "proxy/base/hash.h"
#include "routing/placement/compatible_placement.h"
#include "routing/placement/replica_selector.h"
#include "routing/placement/slot_table.h"

namespace mcsidecar {
namespace {

// `key` without `key_prefix`, or only its hash tag if it has one.
std::string_view get_hashed_part(std::string_view key, const PlacementOptions& options) {
  if (key.starts_with(options.key_prefix)) key.remove_prefix(options.key_prefix.size());
  if (options.hash_tag.empty()) return key;
  const size_t open_index = key.find(options.hash_tag[0]);
  if (open_index == std::string_view::npos) return key;
  const size_t close_index = key.find(options.hash_tag[1], open_index + 1);
  if (close_index == std::string_view::npos) return key;
  if (close_index == open_index + 1 && options.mode != PlacementMode::MemcachedProxy) return key;
  return key.substr(open_index + 1, close_index - open_index - 1);
}

class NativePlacement final : public Placement {
 public:
  explicit NativePlacement(const PoolOptions& pool)
      : options_(pool.placement), table_(pool.nodes), replica_selector_(pool.nodes) {
    if (options_.hash_tag.empty() && options_.key_prefix.empty()) key_hash_table_ = &table_;
  }

  NodeIndex compute_primary(std::string_view key, uint64_t key_hash) const override {
    return table_.find_owner(compute_placement_hash(key, key_hash));
  }

  void select_replicas(std::string_view key, uint64_t key_hash,
                       std::span<NodeIndex> replicas) const override {
    if (replicas.empty()) return;
    const uint64_t hash = compute_placement_hash(key, key_hash);
    replicas[0] = table_.find_owner(hash);
    replica_selector_.select_replicas(
        hash, replicas, [this](uint64_t sample_hash) { return table_.find_owner(sample_hash); });
  }

 private:
  uint64_t compute_placement_hash(std::string_view key, uint64_t key_hash) const {
    if (key_hash_table_ != nullptr) return key_hash;
    const std::string_view part = get_hashed_part(key, options_);
    return part.size() == key.size() ? key_hash : hash_bytes(part);
  }

  PlacementOptions options_;
  SlotTable table_;
  ReplicaSelector replica_selector_;
};

class CompatiblePlacement final : public Placement {
 public:
  explicit CompatiblePlacement(const PoolOptions& pool)
      : options_(pool.placement),
        locate_(make_compatible_locator(pool)),
        replica_selector_(pool.nodes) {}

  NodeIndex compute_primary(std::string_view key, uint64_t /*key_hash*/) const override {
    return locate_(get_hashed_part(key, options_));
  }

  void select_replicas(std::string_view key, uint64_t key_hash,
                       std::span<NodeIndex> replicas) const override {
    if (replicas.empty()) return;
    replicas[0] = get_primary(key, key_hash);
    replica_selector_.select_replicas(key_hash, replicas, [this](uint64_t sample_hash) {
      return replica_selector_.sample_by_weight(sample_hash);
    });
  }

 private:
  PlacementOptions options_;
  Locator locate_;
  ReplicaSelector replica_selector_;
};

class EmptyPlacement final : public Placement {
 public:
  NodeIndex compute_primary(std::string_view, uint64_t) const override { return 0; }
  void select_replicas(std::string_view, uint64_t, std::span<NodeIndex>) const override {}
};

}  // namespace

uint64_t sum_weights(const PoolOptions& pool) {
  uint64_t total = 0;
  for (const NodeOptions& node : pool.nodes) total += node.weight;
  return total;
}

std::shared_ptr<const Placement> make_placement(const PoolOptions& pool) {
  if (pool.nodes.empty()) return std::make_shared<EmptyPlacement>();
  if (pool.placement.mode == PlacementMode::Native) return std::make_shared<NativePlacement>(pool);
  return std::make_shared<CompatiblePlacement>(pool);
}

}  // namespace mcsidecar
