// Tests a pattern or a backend without an engine. The test controls the clock, and each node keeps
// its calls until the test completes them, in any order.
//
//   PatternHarness harness(3);
//   TtlJitterRoute route(harness.make_route_context(), harness.pool, harness.pool, {});
//   const TestCall& set = harness.submit_set(route, "key", "value", 600);
//   harness.serve_all();
//   EXPECT_TRUE(set.is_complete && set.reply().ok());
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "routing/pool.h"
#include "routing/route_context.h"
#include "tests/unit/support/fake_item_store.h"

namespace mcsidecar {

// Not zero, because tables treat a zero time as expired.
inline constexpr Instant kTestStartTime{1000h};
inline constexpr WallTime kTestWallTime{1'800'000'000s};

class ManualWorker : public WorkerContext {
 public:
  explicit ManualWorker(uint64_t seed = 1);

  // Runs completion handlers and due timers until there are none.
  void run_until_idle();
  // Runs each timer at its deadline.
  void advance_time(Duration duration);
};

// A call that the test owns.
struct TestCall final : InternalCall, private CompletionHandler {
  TestCall(Request request, std::string_view key);

  // Whether the key and the request, including its value's bytes, equal those at construction.
  bool is_request_unchanged() const;
  std::string_view value() const { return reply().value.view(); }

  bool is_complete = false;

 private:
  void on_complete(Call&) override { is_complete = true; }

  std::string initial_request_;
};

class FakeNode final : public Node {
 public:
  explicit FakeNode(ManualWorker& worker) : worker_(worker) {}

  // While `is_available` is false, calls fail with NodeDown, and sets and deletes report a queued
  // invalidation.
  void submit(Call& call) override;
  bool is_up() const override { return is_available; }
  WallTime down_since() const override { return outage_start; }
  bool preserves_order() const override { return is_order_preserving; }
  size_t item_limit() const override { return item_size_limit; }

  // Each completes pending[index] and runs the worker until idle. serve_call() replies from
  // `items`.
  void complete_call(Reply reply, size_t index = 0);
  void serve_call(size_t index = 0);
  // Completes pending[index] with NodeFailed. A set or delete then invalidates its key.
  void fail_call(size_t index = 0);
  // Executes pending[index] now, and returns the reply for a later complete_call().
  Reply execute_call(size_t index = 0);

  bool is_available = true;
  bool is_order_preserving = true;
  WallTime outage_start = kTestWallTime;
  size_t item_size_limit = SIZE_MAX;
  FakeItemStore items;
  std::vector<Call*> pending;
  std::vector<std::string> submitted_keys;  // Of every call, in order.

 private:
  ManualWorker& worker_;
};

// A real Pool with native placement, over fake nodes. It owns the calls that it submits.
class PatternHarness {
 public:
  explicit PatternHarness(size_t node_count, uint64_t seed = 1);

  RouteContext make_route_context(RouteId id = {}) {
    return {scope, id, state, counters, generations};
  }
  FakeNode& get_node(size_t index) const { return static_cast<FakeNode&>(pool.node(index)); }
  FakeNode& find_node(std::string_view key, size_t replica = 0) const;
  // Creates another pool with its own nodes, which serve_next() also serves.
  Pool& add_pool(size_t node_count);

  Request make_store(std::string_view value, int32_t ttl = 0, StoreMode mode = StoreMode::Set);
  // Each runs the worker until idle, without serving any node. It throws std::logic_error if
  // `route` completes the call inside submit().
  TestCall& submit(Route& route, Request request, std::string_view key,
                   ClientContext* client = nullptr);
  TestCall& submit_get(Route& route, std::string_view key, ClientContext* client = nullptr) {
    return submit(route, make_get_request(kValue | kFlags), key, client);
  }
  TestCall& submit_set(Route& route, std::string_view key, std::string_view value,
                       int32_t ttl = 0) {
    return submit(route, make_store(value, ttl), key);
  }

  // Returns a random node that has a pending call, or null.
  FakeNode* choose_busy_node();
  // Serves the oldest call of a randomly chosen node. Returns false if no call is pending.
  bool serve_next();
  void serve_all();
  const std::deque<TestCall>& calls() const { return calls_; }

  ManualWorker worker;
  AsyncScope scope{worker};
  StateStore state;
  RouteCounters counters;
  GenerationTable generations;
  PoolOptions options;
  Pool pool;

 private:
  std::deque<PoolOptions> added_pool_options_;
  std::deque<Pool> added_pools_;
  std::deque<TestCall> calls_;
};

}  // namespace mcsidecar
