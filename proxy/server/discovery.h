// Discovers the nodes of each pool that has the `discover` setting. Runs on the control thread.
//
// A failed or empty result changes nothing. A node is removed only after successful results have
// omitted it for `forget_after`, so a node that is restarting keeps its keys.
#pragma once

#include <map>

#include "proxy/config/config.h"
#include "proxy/io/dns_resolver.h"
#include "proxy/worker/shared_state.h"

namespace mcsidecar {

class Discovery {
 public:
  // `on_change` is called whenever the nodes of a pool change.
  Discovery(const Executor& executor, SharedState& shared_state, std::function<void()> on_change)
      : resolver_{executor}, shared_state_(shared_state), on_change_(std::move(on_change)) {}

  // Starts polling for each pool in `config` that has `discover`, and stops for the others.
  void configure(const Config& config);
  // Sets the nodes of each discovered pool in `config`. A pool without any result yet keeps its
  // nodes from `previous`, which may be null.
  void add_discovered_nodes(Config& config, const Config* previous) const;
  // Runs the executor's context until every pool has a result or an error, for at most `timeout`.
  void wait_for_initial_results(Duration timeout);
  void stop() { pools_.clear(); }

 private:
  struct Member {
    NodeOptions node;
    Instant missing_since = kNever;
  };
  struct PoolState {
    PoolOptions pool;
    DiscoverOptions options;
    asio::steady_timer poll_timer;
    QueryHandle query;
    std::map<std::string, Member> members;  // By label.
    DiscoveryStatus status;
    bool has_result = false;
  };

  void start_query(PoolState& state);
  QueryResult<NodeOptions> validate_nodes(std::vector<NodeOptions> nodes) const;
  void on_query_result(PoolState& state, QueryResult<NodeOptions> result);
  // Returns true if a member was added or removed, or changed its address.
  static bool update_members(PoolState& state, const std::vector<NodeOptions>& nodes);
  void publish_status() const;

  DnsResolver resolver_;
  SharedState& shared_state_;
  std::function<void()> on_change_;
  Config config_;
  std::map<std::string, PoolState> pools_;  // By name.
};

// Returns `config` with the result of one query for each pool that has `discover`. Blocks for at
// most 10 s, and logs any failure.
Config discover_nodes_once(Config config);

}  // namespace mcsidecar
