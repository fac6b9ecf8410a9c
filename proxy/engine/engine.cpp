#include "proxy/engine/engine.h"

#include "proxy/engine/route_builder.h"

namespace mcsidecar {

namespace {

std::string make_upstream_id(const PoolOptions& pool, const NodeOptions& node) {
  return pool.name + " " + node.address.text();
}

}  // namespace

Engine::Engine(SharedState& shared, size_t worker_index, Connector& connector, uint64_t seed)
    : worker_(0, seed),
      context_{worker_, shared, shared.counters(worker_index), connector},
      is_first_worker_(worker_index == 0) {}

Engine::~Engine() {
  for (const auto& [pool, coordinator] : coordinators_) coordinator->retire();
  for (const auto& [id, upstream] : upstreams_) upstream->retire();
  for (const auto& [pool, coordinator] : coordinators_) on_record_loaded(pool);
  for (Session& session : sessions_) session.abort();
  // Every node now rejects its calls, so each task ends within a few timers. The wall clock must
  // advance too, because a migration waits for a wall-clock time.
  run_pending_work();
  while (has_work_in_flight() && next_deadline() != kNever) {
    set_time(next_deadline(), worker_.wall_time + (next_deadline() - worker_.now));
    run_pending_work();
  }
}

void Engine::configure(std::shared_ptr<const CompiledConfig> compiled_config) {
  const Config& config = compiled_config->config;
  const size_t worker_count = context_.shared.workers();
  worker_.memory.set_limit(config.memory_limit / worker_count);
  upstream_resources_.invalidation_budget.limit = config.journal_size / worker_count;

  MembershipCoordinators previous = std::exchange(coordinators_, {});
  MembershipCoordinator::Callbacks& callbacks = *this;
  for (size_t index = 0; index < config.pools.size(); ++index) {
    const PoolOptions& pool = config.pools[index];
    std::shared_ptr<MembershipCoordinator> coordinator = std::move(previous[pool.name]);
    if (!coordinator) {
      coordinator = std::make_shared<MembershipCoordinator>(
          worker_, context_.shared.placement_cache, callbacks, is_first_worker_);
    }
    coordinator->configure(pool, compiled_config->placements[index]);
    coordinators_[pool.name] = std::move(coordinator);
  }
  for (const auto& [pool, removed] : previous) {
    if (removed) removed->retire();
  }
  build_routes(std::move(compiled_config));
}

void Engine::on_record_loaded(const std::string& pool) {
  route_table().on_record_loaded(pool);
  for (Session& session : sessions_) session.on_routes_changed();
}

void Engine::build_routes(std::shared_ptr<const CompiledConfig> compiled_config) {
  RouteBuilder builder(worker_, context_.shared, coordinators_,
                       std::bind_front(&Engine::get_or_create_upstream, this));
  route_tables_.push_back(builder.build(std::move(compiled_config), context_.route_table));
  context_.route_table = route_tables_.back().get();
  for (Session& session : sessions_) session.on_routes_changed();
}

std::shared_ptr<Node> Engine::get_or_create_upstream(const PoolOptions& pool,
                                                     const NodeOptions& node) {
  std::shared_ptr<Upstream>& upstream = upstreams_[make_upstream_id(pool, node)];
  if (!upstream) upstream = std::make_shared<Upstream>(context_, upstream_resources_, node.address);
  upstream->configure(pool.timeout, pool.security);
  return upstream;
}

const Upstream& Engine::get_upstream(const PoolOptions& pool, const NodeOptions& node) const {
  return *upstreams_.at(make_upstream_id(pool, node));
}

bool Engine::has_node(const Address& address) const {
  return std::ranges::any_of(upstreams_,
                             [&](const auto& entry) { return entry.second->address() == address; });
}

void Engine::reconnect(const Address& address) {
  for (const auto& [id, upstream] : upstreams_) {
    if (upstream->address() == address) upstream->reconnect();
  }
}

TransportHandler* Engine::accept(Transport& transport) {
  if (context_.shared.connections++ >= route_table().config().max_connections) {
    --context_.shared.connections;
    ++context_.counters[ClientStat::RejectedConnections];
    WriteBuffer error(worker_.memory);
    error.print(kTooManyConnections);
    transport.write(error);
    transport.close();
    return nullptr;
  }
  ++context_.counters[ClientStat::TotalConnections];
  Session::Callbacks& callbacks = *this;
  auto* session = new Session(context_, memory_scheduler_, callbacks, transport, ++last_client_id_);
  sessions_.push_back(*session);
  return session;
}

void Engine::on_session_finished(Session& session) {
  delete &session;
}

void Engine::run_pending_work() {
  // Sessions are flushed before nodes, so the calls that they submit join this iteration's batches.
  for (;;) {
    if (worker_.run_completions() || worker_.timers.run_next_due(worker_.now)) continue;
    if (Flushable* session = context_.sessions_to_flush.take_front()) {
      session->flush();
    } else if (memory_scheduler_.has_waiters() && memory_scheduler_.wake_waiters()) {
      continue;
    } else if (Flushable* node = context_.nodes_to_flush.take_front()) {
      node->flush();
    } else if (!destroy_unused_objects()) {
      break;
    }
  }
  memory_reclaimer_.schedule_check();
}

// Returns true if it retired an upstream, whose failed calls must then be completed.
bool Engine::destroy_unused_objects() {
  if (route_tables_.size() == 1 && retired_upstreams_.empty()) return false;
  std::erase_if(retired_upstreams_,
                [](const auto& upstream) { return !upstream->scope().is_in_use(); });
  const size_t destroyed_count = std::erase_if(route_tables_, [this](const auto& table) {
    if (table.get() == context_.route_table || table->scope().is_in_use()) return false;
    invalidate_bypassed_caches(*table, route_table(), context_.shared.generations);
    return true;
  });
  if (destroyed_count == 0) return false;
  const size_t retired_count = std::erase_if(upstreams_, [this](const auto& entry) {
    if (entry.second.use_count() > 1) return false;  // A route table still has it.
    entry.second->retire();
    retired_upstreams_.push_back(entry.second);
    return true;
  });
  return retired_count > 0;
}

void Engine::drain() {
  for (Session& session : sessions_) session.drain();
}

bool Engine::has_work_in_flight() const {
  return !sessions_.empty() || std::ranges::any_of(route_tables_, [](const auto& table) {
    return table->scope().is_in_use();
  });
}

bool Engine::has_pending_invalidations() const {
  return std::ranges::any_of(
      upstreams_, [](const auto& entry) { return entry.second->invalidations().has_pending(); });
}

}  // namespace mcsidecar
