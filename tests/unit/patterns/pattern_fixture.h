// The GoogleTest fixture for patterns and backends. After each test it checks that every call has
// completed, that no layer changed a client's request, and that the AsyncScope is released.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "tests/unit/support/pattern_harness.h"

namespace mcsidecar {

class PatternFixture : public testing::Test, public PatternHarness {
 protected:
  explicit PatternFixture(size_t node_count = 1) : PatternHarness(node_count) {}
  void TearDown() override;

  // Each constructs a Layer over `child`, with a new RouteId and a new StateStore. Two layers over
  // the same nodes therefore behave as two sidecars.
  template <typename Layer>
  Route& make_pattern(Backend& child, auto&&... arguments) {
    return make_backend<Layer>(child, child, arguments...);
  }
  template <typename Layer>
  Layer& make_backend(Backend& child, auto&&... arguments) {
    const RouteContext context{scope, RouteId{worker.next_random()}, states_.emplace_back(),
                               counters, generations};
    return static_cast<Layer&>(
        *layers_.emplace_back(std::make_unique<Layer>(context, child, arguments...)));
  }
  static FakeNode& get_first_node(const Pool& source) {
    return static_cast<FakeNode&>(source.node(0));
  }

  // One request of each kind, by command name. Stores have `value`, and "cas" expects CAS 1.
  std::map<std::string, Request> make_commands(std::string_view value);
  // Returns the value of a hit, or "miss", "error" or "pending".
  static std::string format_result(const TestCall& call);

  // Each submits a call and serves all nodes until they are idle. The call must complete.
  const TestCall& execute(Route& target, const Request& request, std::string_view key,
                          ClientContext* sender = nullptr);
  Status get_status(Route& target, const Request& request, std::string_view key) {
    return execute(target, request, key).reply().status;
  }
  std::string get_value(Route& target, std::string_view key, ClientContext* sender = nullptr) {
    return format_result(execute(target, make_get_request(kValue | kFlags), key, sender));
  }
  void set_value(Route& target, std::string_view key, std::string_view value) {
    EXPECT_EQ(get_status(target, make_store(value), key), Status::Ok) << key;
  }
  // Advances the clock by `duration`, and serves all nodes after each millisecond.
  void serve_for(Duration duration);

  // Expects `expected` for every command on `key`.
  void expect_ordering(const Route& target, Ordering expected, std::string_view key = "k");
  // Runs every command on an existing item, once for each of its node calls, and fails that call.
  // The key then has the new value, or the old one if the command was not acknowledged. It may be
  // absent only after a failed command, a set or a delete. Keys end in `key_suffix`. Items are
  // created through `setup_route`, if it is not null.
  void check_faults_at_each_step(Route& target, const std::string& key_suffix = "",
                                 const std::string& value = "1", Route* setup_route = nullptr);

  FakeNode& node = get_node(0);
  ClientContext client{.id = 1, .may_wait = true};
  ClientContext other_client{.id = 2, .may_wait = true};
  ClientContext third_client{.id = 3, .may_wait = true};

 private:
  bool serve_with_fault(size_t fault_index);

  std::deque<StateStore> states_;
  std::vector<std::unique_ptr<Route>> layers_;
};

}  // namespace mcsidecar
