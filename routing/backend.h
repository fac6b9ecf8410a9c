// The storage below the patterns: one pool, or a layer that combines several nodes or pools.
// Patterns use only this interface, so they work unchanged over any of them.
#pragma once

#include <cstddef>

#include "routing/route.h"
#include "routing/task.h"

namespace mcsidecar {

// Accepts calls under the contract in call.h.
class CallSink {
 public:
  virtual void submit(Call& call) = 0;

 protected:
  ~CallSink() = default;
};

class Backend : public Route {
 public:
  // The node for the metadata items of `key`, such as its lease. It is not replicated.
  virtual CallSink& get_metadata_node(const HashedKey& key) const = 0;

  // The time since which every node for `key` has been down, or nothing if one is up.
  virtual std::optional<WallTime> get_outage_start(const HashedKey& key) const = 0;

  // False if the nodes use the binary protocol; see check_binary_support().
  virtual bool supports_meta() const = 0;

  // The item size limit of the primary node for `key`, and the smallest limit of any node. Each is
  // SIZE_MAX until a node has reported its limit.
  virtual size_t get_item_limit(const HashedKey& key) const = 0;
  virtual size_t get_min_item_limit() const = 0;
  // Completes when every reachable node has reported its limit.
  virtual Task<> load_item_limits() = 0;
};

// A backend that wraps another and overrides part of its behaviour.
class BackendDecorator : public Backend {
 public:
  BackendDecorator(AsyncScope& scope, Backend& child) : scope_(scope), child_(child) {}

  // Its writes take several round trips, unless it overrides this.
  Ordering get_ordering(const Call& call) const override {
    return std::max(Ordering::PerKey, child_.get_ordering(call));
  }
  CallSink& get_metadata_node(const HashedKey& key) const override {
    return child_.get_metadata_node(key);
  }
  std::optional<WallTime> get_outage_start(const HashedKey& key) const override {
    return child_.get_outage_start(key);
  }
  bool supports_meta() const override { return child_.supports_meta(); }
  size_t get_item_limit(const HashedKey& key) const override { return child_.get_item_limit(key); }
  size_t get_min_item_limit() const override { return child_.get_min_item_limit(); }
  Task<> load_item_limits() override { return child_.load_item_limits(); }

  AsyncScope& scope() const { return scope_; }

 protected:
  WorkerContext& worker() const { return scope_.worker; }
  Backend& child() const { return child_; }

 private:
  AsyncScope& scope_;
  Backend& child_;
};

}  // namespace mcsidecar
