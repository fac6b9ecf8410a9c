#include "tests/unit/support/pattern_harness.h"

#include <stdexcept>

#include "proxy/base/format.h"

namespace mcsidecar {

namespace {

PoolOptions make_pool_options(size_t node_count) {
  PoolOptions options{.name = "main"};
  for (size_t index = 0; index < node_count; ++index) {
    options.nodes.push_back({.address = {"node" + std::to_string(index), 11211}});
  }
  return options;
}

// Building a placement takes milliseconds, and a property test makes thousands of pools.
std::shared_ptr<const Placement> get_shared_placement(const PoolOptions& options) {
  static std::map<size_t, std::shared_ptr<const Placement>> by_node_count;
  auto& placement = by_node_count[options.nodes.size()];
  if (!placement) placement = make_placement(options);
  return placement;
}

std::vector<std::shared_ptr<Node>> make_fake_nodes(ManualWorker& worker, size_t node_count) {
  std::vector<std::shared_ptr<Node>> nodes(node_count);
  for (auto& node : nodes) node = std::make_shared<FakeNode>(worker);
  return nodes;
}

bool queues_invalidation(const Call& call) {
  return call.request().overwrites() && !call.options.skip_invalidation_on_failure;
}

// Covers the fields that any layer rewrites.
std::string format_request(const Call& call) {
  const Request& request = call.request();
  return format_string("{} {} {} {} {} {} {} {} {}", call.key().bytes, static_cast<int>(request.op),
                       static_cast<int>(request.mode), static_cast<int>(request.requested_fields),
                       request.flags, request.ttl.value_or(-1), request.create_ttl.value_or(-1),
                       request.cas.value_or(0), hash_bytes(request.value.view()));
}

}  // namespace

TestCall::TestCall(Request request, std::string_view key)
    : InternalCall(std::move(request), key), initial_request_(format_request(*this)) {
  push_handler(*this);
}

bool TestCall::is_request_unchanged() const {
  return format_request(*this) == initial_request_;
}

ManualWorker::ManualWorker(uint64_t seed) : WorkerContext(size_t{64} << 20, seed) {
  now = kTestStartTime;
  wall_time = kTestWallTime;
}

void ManualWorker::run_until_idle() {
  while (run_completions() || timers.run_next_due(now)) continue;
}

void ManualWorker::advance_time(Duration duration) {
  const Instant deadline = now + duration;
  for (run_until_idle(); now < deadline; run_until_idle()) {
    const Instant next = std::min(timers.next_deadline(), deadline);
    wall_time += next - now;
    now = next;
  }
}

void FakeNode::submit(Call& call) {
  submitted_keys.emplace_back(call.key().bytes);
  if (is_available) return pending.push_back(&call);
  const bool is_queued = queues_invalidation(call);
  worker_.complete(call, Reply{.status = Status::NodeDown, .invalidation_queued = is_queued});
}

void FakeNode::complete_call(Reply reply, size_t index) {
  Call& call = *pending.at(index);
  std::erase(pending, &call);
  worker_.complete(call, std::move(reply));
  worker_.run_until_idle();
}

void FakeNode::serve_call(size_t index) {
  complete_call(execute_call(index), index);
}

void FakeNode::fail_call(size_t index) {
  const Call& call = *pending.at(index);
  const bool is_queued = queues_invalidation(call);
  if (is_queued) items.execute(make_delete_request(), call.key().bytes, 0, worker_.memory);
  complete_call({.status = Status::NodeFailed, .invalidation_queued = is_queued}, index);
}

Reply FakeNode::execute_call(size_t index) {
  const Call& call = *pending.at(index);
  return items.execute(call.request(), call.key().bytes, call.fetch_fields(), worker_.memory);
}

PatternHarness::PatternHarness(size_t node_count, uint64_t seed)
    : worker(seed),
      options(make_pool_options(node_count)),
      pool(scope, options, get_shared_placement(options), make_fake_nodes(worker, node_count)) {}

FakeNode& PatternHarness::find_node(std::string_view key, size_t replica) const {
  return get_node(pool.get_replicas(HashedKey(key), replica + 1).at(replica));
}

Pool& PatternHarness::add_pool(size_t node_count) {
  const PoolOptions& added = added_pool_options_.emplace_back(make_pool_options(node_count));
  return added_pools_.emplace_back(scope, added, get_shared_placement(added),
                                   make_fake_nodes(worker, node_count));
}

Request PatternHarness::make_store(std::string_view value, int32_t ttl, StoreMode mode) {
  return {.op = Op::Store, .mode = mode, .ttl = ttl, .value = SharedBuffer(worker.memory, value)};
}

TestCall& PatternHarness::submit(Route& route, Request request, std::string_view key,
                                 ClientContext* client) {
  TestCall& call = calls_.emplace_back(std::move(request), key);
  call.client = client;
  route.submit(call);
  if (call.is_complete) throw std::logic_error("the route completed the call inside submit()");
  worker.run_until_idle();
  return call;
}

FakeNode* PatternHarness::choose_busy_node() {
  std::vector<FakeNode*> busy_nodes;
  const auto add_busy_nodes = [&](const Pool& source) {
    for (size_t index = 0; index < source.size(); ++index) {
      auto& node = static_cast<FakeNode&>(source.node(index));
      if (!node.pending.empty()) busy_nodes.push_back(&node);
    }
  };
  add_busy_nodes(pool);
  for (const Pool& added_pool : added_pools_) add_busy_nodes(added_pool);
  return busy_nodes.empty() ? nullptr : busy_nodes[worker.next_random() % busy_nodes.size()];
}

bool PatternHarness::serve_next() {
  FakeNode* node = choose_busy_node();
  if (node != nullptr) node->serve_call();
  return node != nullptr;
}

void PatternHarness::serve_all() {
  while (serve_next()) continue;
}

}  // namespace mcsidecar
