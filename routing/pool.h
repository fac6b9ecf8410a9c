// The backend at the bottom of every chain. It sends a call to the primary node of its key, whether
// that node is up or not.
#pragma once

#include <boost/container/static_vector.hpp>
#include <memory>
#include <vector>

#include "routing/backend.h"
#include "routing/node.h"
#include "routing/placement/placement.h"

namespace mcsidecar {

// The nodes of a key's replicas. The first is the primary.
using ReplicaSet = boost::container::static_vector<NodeIndex, kMaxReplicaCount>;

class Pool final : public Backend {
 public:
  // `options` must outlive the pool, and `nodes` must be in the order of `options.nodes`. For a
  // pool without members, `nodes` has one node that is always down.
  Pool(AsyncScope& scope, const PoolOptions& options, std::shared_ptr<const Placement> placement,
       std::vector<std::shared_ptr<Node>> nodes)
      : scope_(scope),
        options_(options),
        placement_(std::move(placement)),
        nodes_(std::move(nodes)) {}

  void submit(Call& call) override { get_primary(call.key()).submit(call); }
  Ordering get_ordering(const Call& call) const override;
  void describe(const HashedKey& key, RouteTrace& trace) const override;
  CallSink& get_metadata_node(const HashedKey& key) const override { return get_primary(key); }
  std::optional<WallTime> get_outage_start(const HashedKey& key) const override;
  bool supports_meta() const override { return !options_.security.is_binary(); }
  size_t get_item_limit(const HashedKey& key) const override;
  size_t get_min_item_limit() const override;
  Task<> load_item_limits() override;

  Node& get_primary(const HashedKey& key) const {
    return node(placement_->get_primary(key.bytes, key.hash));
  }
  // Returns at most size() nodes.
  ReplicaSet get_replicas(const HashedKey& key, size_t replica_count) const;
  std::string describe_node(size_t index) const;

  Node& node(size_t index) const { return *nodes_[index]; }
  size_t size() const { return options_.nodes.size(); }
  const PoolOptions& options() const { return options_; }
  AsyncScope& scope() const { return scope_; }

 private:
  AsyncScope& scope_;
  const PoolOptions& options_;
  std::shared_ptr<const Placement> placement_;
  std::vector<std::shared_ptr<Node>> nodes_;
};

}  // namespace mcsidecar
