// `copies`: stores a key on several nodes. Replica 0, the primary, has the plain key. Replica i has
// the same value and flags under a derived key, on the i-th node of the key's ReplicaSet.
//
// Reads   A key that was read from its primary within the last second is read round-robin, and a
//         replica's value is served only if it matches the primary's digest. Otherwise the primary
//         is read and the replica is repaired. If the primary fails, the other replicas are read.
// Writes  The primary's reply is the result. The other replicas then get the value, or are deleted
//         if the value is not known. A second read of the primary detects a concurrent write and
//         deletes them, so each replica converges to current or absent. While the primary is down,
//         the first replica that answers is the leader, for set and delete only.
#pragma once

#include "patterns/replication/digest_cache.h"
#include "routing/pool.h"
#include "routing/route_context.h"

namespace mcsidecar {

class ReplicationBackend final : public BackendDecorator {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::Replication};

  struct Options {
    size_t replica_count;
    std::string zone;           // If not empty, reads prefer the replicas in it.
    bool has_new_nodes = true;  // The pool's nodes or their order differ from the previous build's.
  };

  // `child` reaches the primaries, and `pool` has the nodes for the other replicas.
  ReplicationBackend(const RouteContext& context, Backend& child, const Pool& pool,
                     Options options);

  void submit(Call& call) override;
  void describe(const HashedKey& key, RouteTrace& trace) const override;
  // The first of the key's nodes that is up, or else the primary.
  CallSink& get_metadata_node(const HashedKey& key) const override;
  std::optional<WallTime> get_outage_start(const HashedKey& key) const override;

 private:
  using ReplicaMask = uint8_t;  // Bit i is replica i.

  // Digests that were read before this time are not valid.
  struct RouteState {
    Instant valid_since;
  };

  Task<> read(Call& call);
  size_t select_replica(const ReplicaSet& replicas, uint8_t round_robin_index) const;
  Task<> read_after_primary_failure(Call& call, const ReplicaSet& replicas);
  Task<> repair_replica(Key key, ReplicaSet replicas, size_t replica);

  Task<> write(Call& call);
  Task<> write_after_primary_failure(Call& call, const ReplicaSet& replicas);
  Task<> propagate_write(const Call& write, const ReplicaSet& replicas, size_t leader);
  Task<> update_and_verify(const Request& request, const HashedKey& key, uint64_t leader_cas,
                           const ReplicaSet& replicas, size_t leader, ReplicaMask targets);
  Task<> delete_replicas(Key key, ReplicaSet replicas, ReplicaMask targets);
  Task<> send_to_replicas(const Request& request, std::string_view key, const ReplicaSet& replicas,
                          ReplicaMask targets);

  DigestCache::Entry* find_digest(const HashedKey& key);
  ReplicaSet get_replicas(const HashedKey& key) const {
    return pool_.get_replicas(key, options_.replica_count);
  }

  RouteId route_id_;
  RouteCounters& counters_;
  const Pool& pool_;
  Options options_;
  DigestCache& digests_;
  RouteState& state_;
};

}  // namespace mcsidecar
