// One worker's whole proxy, without sockets, clocks or YAML. docs/architecture.md follows a request
// through it:
//
//   Session -> Pipeline -> RouteChain (patterns, then a Backend) -> Upstream -> NodeConnection
//
// The event loop calls set_time() before each event, and run_pending_work() after each group of
// events and by next_deadline(). Sockets are written only in run_pending_work(), in batches.
#pragma once

#include <map>
#include <memory>

#include "proxy/cluster/membership_coordinator.h"
#include "proxy/downstream/memory_reclaimer.h"
#include "proxy/upstream/upstream.h"

namespace mcsidecar {

inline constexpr std::string_view kTooManyConnections = "ERROR Too many open connections\r\n";

class Engine final : private Session::Callbacks, private MembershipCoordinator::Callbacks {
 public:
  Engine(SharedState& shared, size_t worker_index, Connector& connector, uint64_t seed);
  // Closes every transport and fails the calls in flight.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Call it before anything else but set_time(), and again to reload. A node that stays in a pool
  // of the same name keeps its connection, its health state and its pending invalidations.
  void configure(std::shared_ptr<const CompiledConfig> compiled_config);

  bool has_node(const Address& address) const;
  // Replaces each connection to `address` once it is idle.
  void reconnect(const Address& address);

  // Returns null, and closes `transport`, if the client exceeds `max_connections`.
  TransportHandler* accept(Transport& transport);

  void set_time(Instant now, WallTime wall_time) {
    worker_.now = now;
    worker_.wall_time = wall_time;
  }
  // Runs completion handlers and due timers, and then writes to the sockets.
  void run_pending_work();
  Instant next_deadline() const { return worker_.timers.next_deadline(); }
  size_t waiting_client_count() const { return context_.waiting_client_count; }

  // Closes each client connection once its received commands are answered.
  void drain();
  bool has_work_in_flight() const;
  bool has_pending_invalidations() const;

  RouteTable& route_table() override { return *context_.route_table; }
  // `node` must be a member of `pool` in the current route table.
  const Upstream& get_upstream(const PoolOptions& pool, const NodeOptions& node) const;
  ClientCounters& counters() { return context_.counters; }
  const HotKeyTracker& hot_keys() const { return *context_.hot_keys; }
  const MemoryPool& memory() const { return worker_.memory; }

 private:
  void on_session_finished(Session& session) override;
  void rebuild_routes() override { build_routes(route_table().compiled_config()); }
  void on_record_loaded(const std::string& pool) override;
  void build_routes(std::shared_ptr<const CompiledConfig> compiled_config);
  std::shared_ptr<Node> get_or_create_upstream(const PoolOptions& pool, const NodeOptions& node);
  bool destroy_unused_objects();

  WorkerContext worker_;
  EngineContext context_;
  bool is_first_worker_;
  MembershipCoordinators coordinators_;
  UpstreamResources upstream_resources_;
  std::map<std::string, std::shared_ptr<Upstream>> upstreams_;  // By pool name and address.
  std::vector<std::shared_ptr<Upstream>> retired_upstreams_;
  std::vector<std::unique_ptr<RouteTable>> route_tables_;  // The last is current.
  MemoryScheduler memory_scheduler_{context_};
  IntrusiveList<Session> sessions_;
  MemoryReclaimer memory_reclaimer_{context_, memory_scheduler_, sessions_};
  uint64_t last_client_id_ = 0;
};

}  // namespace mcsidecar
