// The sequence of a pool's memberships, with their start and end times. Sidecars store its encoded
// text on the nodes, so that text is a stored format. merge() is commutative, so sidecars converge
// without a leader.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "routing/pool_options.h"

namespace mcsidecar {

// The pool settings that determine key ownership. Nodes are compared by label and weight only.
struct NodeSet {
  static NodeSet from_pool(const PoolOptions& pool);
  bool operator==(const NodeSet& other) const;
  bool includes(const NodeSet& other) const;

  std::vector<NodeOptions> nodes;
  std::vector<uint16_t> listing;
};

using RecordTime = std::chrono::sys_time<std::chrono::milliseconds>;

struct MembershipEpoch {
  RecordTime announce_time;
  RecordTime start_time;  // `members` own the keys from this time.
  RecordTime end_time;    // Previous owners are read until this time.
  NodeSet members;

  bool operator==(const MembershipEpoch&) const = default;
};

struct MembershipRecord {
  static constexpr size_t kMaxEpochs = 8;

  // Returns nothing if `text` is malformed, or if an epoch's members are not valid for `pool`.
  static std::optional<MembershipRecord> decode(std::string_view text, const PoolOptions& pool);
  std::string encode() const;

  // Of consecutive epochs with the same members, only the earliest is kept.
  void merge(const MembershipRecord& other);
  // Removes the epochs whose keys have finished migrating by `now`, and any beyond kMaxEpochs.
  void prune(WallTime now);
  // Returns false, and adds no epoch, if there are kMaxEpochs and the second has not started.
  bool append(NodeSet members, const HandoverOptions& options, WallTime now);

  bool is_changing() const { return epochs.size() > 1; }
  bool operator==(const MembershipRecord&) const = default;

  // Sorted by `start_time`. The first is the membership before the change.
  std::vector<MembershipEpoch> epochs;
};

}  // namespace mcsidecar
