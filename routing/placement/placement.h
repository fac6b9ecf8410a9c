// Maps keys to a pool's nodes. A placement is immutable, so workers share it, and it never depends
// on which nodes are up. Lookups do not allocate.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "routing/placement/slot_table.h"

namespace mcsidecar {

inline constexpr size_t kMaxReplicaCount = 8;
inline constexpr size_t kMaxNodes = 4096;
inline constexpr uint64_t kMaxNativeWeight = 100'000;  // Summed over a pool.

class Placement {
 public:
  virtual ~Placement() = default;

  // `key_hash` is hash_bytes(key), which the caller already has.
  NodeIndex get_primary(std::string_view key, uint64_t key_hash) const {
    return key_hash_table_ != nullptr ? key_hash_table_->find_owner(key_hash)
                                      : compute_primary(key, key_hash);
  }

  // Fills `replicas` with distinct nodes, the primary first, in different zones as far as the pool
  // allows. Its size is at most kMaxReplicaCount and the pool's size. A shorter result is a prefix
  // of a longer one.
  virtual void select_replicas(std::string_view key, uint64_t key_hash,
                               std::span<NodeIndex> replicas) const = 0;

 protected:
  virtual NodeIndex compute_primary(std::string_view key, uint64_t key_hash) const = 0;

  // Set if the primary depends only on `key_hash`. It saves a virtual call for each key.
  const SlotTable* key_hash_table_ = nullptr;
};

uint64_t sum_weights(const PoolOptions& pool);

// `pool` must be within the limits above. If it has no nodes, every key maps to index 0.
std::shared_ptr<const Placement> make_placement(const PoolOptions& pool);

}  // namespace mcsidecar
