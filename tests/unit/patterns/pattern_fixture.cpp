#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {

void PatternFixture::TearDown() {
  serve_for(1s);
  for (const TestCall& call : calls()) {
    EXPECT_TRUE(call.is_complete) << call.key().bytes;
    EXPECT_TRUE(call.is_request_unchanged()) << call.key().bytes;
  }
  EXPECT_FALSE(scope.is_in_use());
}

std::map<std::string, Request> PatternFixture::make_commands(std::string_view value) {
  Request cas = make_store(value, 600);
  cas.cas = 1;
  return {{"get", make_get_request(kValue | kFlags)},
          {"mg", make_get_request(kSize)},
          {"gat", {.op = Op::Touch, .requested_fields = kValue | kFlags, .ttl = 600}},
          {"touch", {.op = Op::Touch, .ttl = 600}},
          {"set", make_store(value, 600)},
          {"add", make_store(value, 600, StoreMode::Add)},
          {"replace", make_store(value, 600, StoreMode::Replace)},
          {"append", make_store(value, 0, StoreMode::Append)},
          {"prepend", make_store(value, 0, StoreMode::Prepend)},
          {"cas", cas},
          {"delete", make_delete_request()},
          {"incr", {.op = Op::Increment, .requested_fields = kValue}},
          {"decr", {.op = Op::Decrement, .requested_fields = kValue}},
          {"me", {.op = Op::Inspect}}};
}

std::string PatternFixture::format_result(const TestCall& call) {
  if (!call.is_complete) return "pending";
  if (call.reply().ok()) return std::string(call.value());
  return call.reply().is_miss() ? "miss" : "error";
}

const TestCall& PatternFixture::execute(Route& target, const Request& request, std::string_view key,
                                        ClientContext* sender) {
  const TestCall& call = submit(target, request, key, sender);
  serve_all();
  EXPECT_TRUE(call.is_complete) << key;
  return call;
}

void PatternFixture::serve_for(Duration duration) {
  const Instant deadline = worker.now + duration;
  for (serve_all(); worker.now < deadline; serve_all()) worker.advance_time(1ms);
}

void PatternFixture::expect_ordering(const Route& target, Ordering expected, std::string_view key) {
  for (const auto& [name, request] : make_commands("v")) {
    EXPECT_EQ(target.get_ordering(TestCall(request, key)), expected) << name;
  }
}

// Returns false if there were at most `fault_index` node calls, so that none failed.
bool PatternFixture::serve_with_fault(size_t fault_index) {
  size_t call_count = 0;
  while (FakeNode* busy_node = choose_busy_node()) {
    call_count++ == fault_index ? busy_node->fail_call() : busy_node->serve_call();
  }
  return call_count > fault_index;
}

void PatternFixture::check_faults_at_each_step(Route& target, const std::string& key_suffix,
                                               const std::string& value, Route* setup_route) {
  const std::string old_value = value + "0";
  for (const auto& [name, request] : make_commands(value)) {
    FakeItemStore model;
    model.put("k", old_value);
    model.execute(request, "k", 0, worker.memory);
    const std::string new_value = model.find("k") == nullptr ? "miss" : model.get_value("k");
    bool has_fault = true;
    for (size_t fault_index = 0; has_fault; ++fault_index) {
      std::string key = name + std::to_string(fault_index);
      key += key_suffix;
      SCOPED_TRACE(key);
      set_value(setup_route == nullptr ? target : *setup_route, key, old_value);
      const TestCall& call = submit(target, request, key);
      has_fault = serve_with_fault(fault_index);
      ASSERT_TRUE(call.is_complete);
      ASSERT_FALSE(scope.is_in_use());
      if (request.is_read()) {
        EXPECT_FALSE(call.reply().is_miss());
        EXPECT_TRUE(!call.reply().ok() || !request.requests(kValue) || call.value() == old_value);
      }
      const std::string result = get_value(target, key);
      const bool is_unacknowledged = !call.reply().ok();
      const bool may_be_invalidated = has_fault && (is_unacknowledged || request.overwrites());
      EXPECT_TRUE(result == new_value || (is_unacknowledged && result == old_value) ||
                  (may_be_invalidated && result == "miss"))
          << testing::PrintToString(result.substr(0, 40));
    }
  }
}

}  // namespace mcsidecar
