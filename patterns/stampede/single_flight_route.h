// `stampede`: lets one client load a missing key. One single-key reader, the loader, gets the miss.
// The others wait until the key is stored, or until `max_wait` after the first miss, and then get a
// hit or a miss. Multigets and the loader's own connection never wait.
//
// Among sidecars, a lease elects the loader, and the others poll the key every few milliseconds.
//
// Waiting is disabled in key families where it ends in misses, and leases where misses are not
// contended. A sample of those misses is still monitored, without delaying the client.
#pragma once

#include "patterns/options.h"
#include "patterns/pattern.h"
#include "patterns/stampede/key_family_table.h"
#include "patterns/stampede/miss_wait_queue.h"
#include "patterns/stampede/recent_hit_filter.h"
#include "routing/set_associative_cache.h"

namespace mcsidecar {

class SingleFlightRoute final : public Pattern, private CompletionHandler {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::MissHandling};

  SingleFlightRoute(const RouteContext& context, Route& child, Backend& backend,
                    const StampedeOptions& options);

  void submit(Call& call) override;

 private:
  // The state of one key, from its first miss on this worker until it is filled.
  struct MissState {
    enum class Phase : uint8_t {
      Pending,   // A fill is expected.
      Filled,    // Kept to detect a second load of the key.
      TimedOut,  // No fill occurred, so further misses pass through.
      Closed,
    };

    Instant keep_until;
    Instant first_miss_time;
    Instant last_miss_time;
    StateKey hit_filter_key;
    StateKey family;
    uint64_t loader_id = 0;          // The client that got the miss.
    MissWaitQueue* queue = nullptr;  // Set while poll_until_filled() runs.
    Phase phase = Phase::Closed;
    bool is_wait_enabled = false;
    bool is_contended = false;
    bool is_leased_elsewhere = false;
  };

  struct Tables {
    RecentHitFilter recent_hits;
    KeyFamilyTable families;
    SetAssociativeCache<MissState, 4096> misses;
  };

  enum class LeaseMode : uint8_t {
    None,
    Sample,   // Try once, only to detect contention with other sidecars.
    Acquire,  // Elect a local loader only after acquiring the lease.
  };

  std::string format_summary() const override;
  void on_complete(Call& call) override;

  void record_hit(const Call& call);
  void handle_fill_or_miss(Call& call);
  void record_fill(const HashedKey& key, bool is_local_store);
  // Both return true if `call` is now waiting.
  bool handle_miss(Call& call);
  bool handle_first_miss(Call& call);

  Task<> poll_until_filled(MissState& miss, Call& first_reader, LeaseMode lease_mode);
  MissState* find_miss(StateKey key, const MissWaitQueue& queue);
  static bool is_pending(const MissState* miss) {
    return miss != nullptr && miss->phase == MissState::Phase::Pending;
  }
  void record_contention(MissState& miss);
  void expire_if_due(MissState& miss);
  WaitPolicyState& get_policy(StateKey family) {
    return tables_.families.get_policy(family, worker().now);
  }

  Tables& tables_;
  RouteId route_id_;
  Duration max_wait_;
};

}  // namespace mcsidecar
