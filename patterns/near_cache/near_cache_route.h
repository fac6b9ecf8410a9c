// `near_cache`: answers reads of the hottest keys from this worker's memory.
//
// Reads   A key that is read twice within a few seconds is cached until `max_age` after its fetch
//         was submitted, but never into the last second of its TTL. In the last quarter of that
//         time one reader fetches it again while the others are still answered from the cache, so
//         no reader waits for another. Misses and items with the meta flags W, X or Z are not
//         cached.
// Writes  Any other command on the key, and an invalidation of its group, invalidates the entry on
//         every worker; see GenerationTable.
#pragma once

#include <functional>

#include "patterns/near_cache/near_cache_store.h"
#include "patterns/options.h"
#include "patterns/pattern.h"

namespace mcsidecar {

class NearCacheRoute final : public Pattern, private CompletionHandler {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::LocalCache};

  // Returns the GenerationTable hash of the group that a key is invalidated with, or its own hash.
  using GroupHasher = std::function<uint64_t(const HashedKey&)>;

  // Each worker gets `options.size / worker_count` bytes.
  NearCacheRoute(const RouteContext& context, Route& child, Backend& backend,
                 const NearCacheOptions& options, size_t worker_count, GroupHasher group_hasher);

  void submit(Call& call) override;

 private:
  // The state at the submission of a fetch.
  struct FetchStart {
    Instant time;
    uint64_t group_hash;
    uint32_t generation;
    uint8_t read_count;
  };

  std::string format_summary() const override;
  void on_complete(Call& call) override;

  void read(Call& call);
  bool can_answer(const Call& call, const NearCacheEntry& entry) const;
  void answer_from_cache(Call& call, const NearCacheEntry& entry);
  Task<> fetch_and_cache(Call& call, uint8_t read_count);
  void cache_reply(const Call& call, const FetchStart& start);
  Duration compute_lifetime(const Reply& reply) const;
  uint32_t get_generation(uint64_t key_hash, uint64_t group_hash) const {
    return generations().get_generation(key_hash) + generations().get_generation(group_hash);
  }

  NearCacheOptions options_;
  GroupHasher group_hasher_;
  NearCacheStore& store_;
};

}  // namespace mcsidecar
