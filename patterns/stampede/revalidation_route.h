// Refills a key without making readers wait: one client among all sidecars gets a miss, and the
// others get the current value.
//
// serve_stale    An item is stored for that much longer than its TTL, and is stale during the extra
//                time. For any command but a get or a cas, a stale item does not exist.
// refresh_early  A key that is read at least twice near its expiry is refilled before it expires.
//                The lead time is 1.5 times the slowest recent refill, and at least one second.
//
// The key of the lease contains the item's CAS value, so replacing the item ends the lease.
#pragma once

#include "patterns/options.h"
#include "patterns/pattern.h"
#include "routing/set_associative_cache.h"

namespace mcsidecar {

class RevalidationRoute final : public Pattern, private CompletionHandler {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::Revalidation};

  RevalidationRoute(const RouteContext& context, Route& child, Backend& backend,
                    const StampedeOptions& options);

  void submit(Call& call) override;
  Ordering get_ordering(const Call& call) const override { return get_per_key_ordering(call); }

 private:
  struct KeyState {
    Instant keep_until;
    Instant miss_time = kNever;  // When a local client was last given a miss.
    Instant next_election_time;
    Instant last_expiring_read_time;       // Of the latest read within the lead time.
    std::optional<uint64_t> expiring_cas;  // The item's CAS value at that read.
    int64_t lifetime_seconds = INT64_MAX;  // Of the key's latest value.
  };
  using KeyStateTable = SetAssociativeCache<KeyState, 2048>;

  struct RefillEstimate {
    Duration duration{};  // The slowest recent refill.
    Instant update_time;
  };

  std::string format_summary() const override;
  void on_complete(Call& call) override;
  bool subtract_stale_period(Call& call) const;
  bool is_election_due(const Call& read);
  Task<> elect_loader(Call& read);

  Task<> write(Call& call);
  Task<Reply> add_over_stale_item(const Call& add);
  Task<Reply> inspect_item(const HashedKey& key);
  Task<> delete_item(const HashedKey& key, uint64_t cas);
  void record_store(const Call& store);
  void record_refill(Duration duration);

  bool is_stale(const Reply& item) const;
  int64_t compute_lead_seconds(const HashedKey& key) const;
  KeyState& get_key_state(const HashedKey& key);

  KeyStateTable& key_states_;
  RefillEstimate& refill_estimate_;
  int64_t stale_seconds_;
  bool refreshes_early_;
};

}  // namespace mcsidecar
