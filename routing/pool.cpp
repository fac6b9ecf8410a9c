#include "routing/pool.h"

#include "routing/awaitables.h"

namespace mcsidecar {

Ordering Pool::get_ordering(const Call& call) const {
  return get_primary(call.key()).preserves_order() ? Ordering::Pipelined : Ordering::PerKey;
}

void Pool::describe(const HashedKey& key, RouteTrace& trace) const {
  const NodeIndex index = placement_->get_primary(key.bytes, key.hash);
  trace.replicas.push_back({describe_node(index), escape_bytes(key.bytes)});
}

std::optional<WallTime> Pool::get_outage_start(const HashedKey& key) const {
  const Node& primary = get_primary(key);
  return primary.is_up() ? std::nullopt : std::optional(primary.down_since());
}

size_t Pool::get_item_limit(const HashedKey& key) const {
  return get_primary(key).item_limit();
}

size_t Pool::get_min_item_limit() const {
  size_t limit = SIZE_MAX;
  for (const auto& member : nodes_) limit = std::min(limit, member->item_limit());
  return limit;
}

// A node reports its limit during the connection handshake, which any call waits for.
Task<> Pool::load_item_limits() {
  for (const auto& member : nodes_) {
    InternalCall stats({.op = Op::Stats}, "");
    if (member->item_limit() == SIZE_MAX) co_await submit_async(*member, stats);
  }
}

ReplicaSet Pool::get_replicas(const HashedKey& key, size_t replica_count) const {
  ReplicaSet replicas(std::min(replica_count, size()));
  placement_->select_replicas(key.bytes, key.hash, {replicas.data(), replicas.size()});
  return replicas;
}

std::string Pool::describe_node(size_t index) const {
  if (size() == 0) return "(none discovered)";
  const NodeOptions& member = options_.nodes[index];
  std::string text = member.address.text();
  if (!member.name.empty()) text += " (" + member.name + ")";
  if (!member.zone.empty()) text += " in zone " + member.zone;
  return text;
}

}  // namespace mcsidecar
