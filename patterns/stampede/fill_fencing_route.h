// `reject_stale_fills`: answers NOT_STORED to a fill if the key was deleted or rewritten, through
// any sidecar, since the miss that caused the fill.
//
// A miss records the random token in the key's fence, a separate item. Every other write deletes
// the fence before it changes the key. A fill replaces the token by compare-and-swap, stores the
// value, and reads the fence again: if the fence has changed, it deletes the value.
//
// A fill is the next set or add on the connection that missed. For apps with connection pools, a
// store from another connection also counts while this worker has an unfilled miss. That store, or
// one that follows a hit, might be an ordinary write, so rejecting it also deletes the key.
#pragma once

#include "patterns/pattern.h"
#include "routing/set_associative_cache.h"

namespace mcsidecar {

class FillFencingRoute final : public Pattern, private CompletionHandler {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::WriteFencing};

  // `epoch_start` is the start time of the pool's current membership epoch.
  FillFencingRoute(const RouteContext& context, Route& child, Backend& backend,
                   WallTime epoch_start);

  void submit(Call& call) override;
  Ordering get_ordering(const Call& call) const override { return get_per_key_ordering(call); }

 private:
  // One connection's miss on one key.
  struct MissRecord {
    Instant keep_until;
    uint64_t token = 0;
    bool has_later_hit = false;
  };
  // All of this worker's unfilled misses on one key.
  struct PendingMisses {
    Instant keep_until;
    uint64_t oldest_token = 0;
    uint64_t last_writer_id = 0;  // A client that changed the key is not filling it.
    uint32_t count = 0;
  };
  struct Tables {
    SetAssociativeCache<MissRecord, 32768> by_connection;
    SetAssociativeCache<PendingMisses, 16384> by_key;
  };
  struct FillToken {
    uint64_t token;
    bool is_certain_fill;
  };

  std::string format_summary() const override { return "reject_stale_fills"; }
  void on_complete(Call& call) override;

  Task<> record_miss(Call& miss);
  std::optional<FillToken> take_fill_token(const Call& store);
  Task<> fill(Call& call, FillToken fill_token);
  Task<> delete_fence_then_submit(Call& call);

  // Both use the client's key, while a fence uses the stored key. So after a namespace is
  // invalidated, the record exists but the fence does not, and the fill is rejected.
  StateKey make_connection_key(const Call& call) const;
  PendingMisses* find_pending_misses(const Call& call) const {
    return tables_.by_key.find(make_state_key(call.client_key_hash));
  }

  Tables& tables_;
  // Fences are not migrated, so a key that returns to a node may find a fence that missed writes.
  // Recorded tokens are XORed with this value, which makes them valid for one epoch only.
  uint64_t epoch_mask_;
};

}  // namespace mcsidecar
