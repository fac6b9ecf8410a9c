// `handover`: selects nodes in place of the pool while the pool's members change.
//
// Until a switch, the old owner is authoritative. Writes to keys that move are paused just before
// it, so afterwards an old owner's items are only ever deleted. An item is then migrated, under a
// lock on its new owner, before a miss is returned and before any write. So a key has one owner at
// a time.
//
// A node with SASL cannot report an item's TTL. There an item is used in place until it is set.
#pragma once

#include "routing/membership/epoch_pools.h"
#include "routing/route_context.h"

namespace mcsidecar {

class MigrationBackend final : public BackendDecorator {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::Migration};

  // `pool` is the current epoch's, and is also `child`.
  MigrationBackend(const RouteContext& context, Backend& child, const Pool& pool,
                   const EpochPools& epochs, size_t replica_count);

  void submit(Call& call) override;
  void describe(const HashedKey& key, RouteTrace& trace) const override;

 private:
  using KeyOwner = EpochPools::KeyOwner;
  using KeyLocation = EpochPools::KeyLocation;
  // A migration step returns Ok, an error, or this: another worker has the item's lock.
  static constexpr Status kLocked = Status::Exists;

  Task<> execute(Call& call);
  // Each returns false if the call must be attempted again.
  Task<bool> try_read(Call& call, const KeyLocation& location);
  Task<bool> try_write(Call& call, const KeyLocation& location, bool is_last_attempt);
  // Returns false if no source has the item.
  Task<bool> try_execute_at_sources(Call& call, const KeyLocation& location);

  Task<> read_with_watermark(const KeyOwner& owner, Call& read);
  Task<Reply> write_with_tagged_cas(const KeyOwner& owner, Request request, const Call& parent);
  uint64_t toggle_cas_tag(uint64_t cas, const KeyOwner& owner) const;
  Task<Status> migrate_from_sources(const Call& call, const KeyLocation& location);
  Task<Status> migrate_item(const HashedKey& key, Node& source, const KeyLocation& location);
  Task<Status> delete_key(const HashedKey& key, Node& node);
  Task<> delete_other_epochs_replicas(const HashedKey& key);

  KeyLocation locate_key(const HashedKey& key) const;
  bool has_moved(const HashedKey& key, const KeyLocation& location) const;
  bool is_migration_deferred(const KeyLocation& location) const {
    return !supports_meta() && !location.is_window_ending;
  }

  RouteCounters& counters_;
  const Pool& pool_;
  const EpochPools& epochs_;
  size_t replica_count_;
};

}  // namespace mcsidecar
