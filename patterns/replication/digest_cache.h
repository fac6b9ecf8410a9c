// Digests of the values that this worker recently read from keys' primaries. A replica's value is
// served only if it matches, so a stale replica is never served for longer than kDigestTtl.
//
// The digest covers the value, not the CAS: a restarted node reuses CAS values, and a node started
// with -C has none.
#pragma once

#include "proxy/base/time.h"
#include "proxy/protocol/message.h"
#include "routing/set_associative_cache.h"

namespace mcsidecar {

class DigestCache {
 public:
  // The documented staleness bound is 1 s. This leaves a quarter of it for the read itself.
  static constexpr Duration kDigestTtl = 750ms;

  struct Entry {
    Instant keep_until;  // In the past if the digest is not valid.
    uint64_t digest = 0;
    uint64_t cas = 0;
    uint64_t write_sequence = 0;  // Of this worker's latest write to the key.
    uint8_t round_robin_index = 0;
    uint8_t repaired_replicas = 0;  // A bit for each replica that was repaired for this digest.
    bool existed = false;
    bool has_no_recache_state = false;  // The item was seen without the meta flags W, X and Z.
  };

  // Taken before a read of the primary, whose result is therefore at least this recent.
  struct ReadSnapshot {
    Instant time;
    uint64_t write_sequence;
  };

  static uint64_t compute_digest(const Reply& item) {
    return combine_hashes(hash_bytes(item.value.view()), item.flags);
  }

  ReadSnapshot take_snapshot(Instant now) const { return {now, write_sequence_}; }

  // Returns null unless the entry is valid after `time`.
  Entry* find(StateKey key, Instant time) {
    Entry* entry = table_.find(key);
    return entry != nullptr && time < entry->keep_until ? entry : nullptr;
  }

  void record_hit(StateKey key, const ReadSnapshot& snapshot, const Reply& item,
                  bool has_recache_fields) {
    Entry& entry = table_.find_or_insert(key);
    if (entry.write_sequence > snapshot.write_sequence) return;
    const uint64_t digest = compute_digest(item);
    const bool is_unchanged =
        snapshot.time < entry.keep_until && entry.digest == digest && entry.cas == item.cas;
    if (is_unchanged && !has_recache_fields) return;
    if (!is_unchanged) entry.repaired_replicas = 0;
    entry.keep_until = snapshot.time + kDigestTtl;
    entry.digest = digest;
    entry.cas = item.cas;
    entry.existed = true;
    entry.has_no_recache_state = has_recache_fields && !item.won && !item.stale && !item.claimed;
  }

  // Returns true if the previous read of the key was a hit.
  bool record_miss(StateKey key) {
    Entry* entry = table_.find(key);
    if (entry == nullptr) return false;
    entry->keep_until = {};
    return std::exchange(entry->existed, false);
  }

  void record_write(StateKey key, Instant now) {
    Entry& entry = table_.find_or_insert(key);
    entry = {.keep_until = now,
             .write_sequence = ++write_sequence_,
             .round_robin_index = entry.round_robin_index};
  }

 private:
  SetAssociativeCache<Entry, 4096> table_;
  uint64_t write_sequence_ = 0;
};

}  // namespace mcsidecar
