#include "tests/allocation/counter.h"
#include "tests/allocation/workload.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

class EngineAllocationTest : public testing::TestWithParam<RouteSettings>, public ClientGroup {
 protected:
  EngineAllocationTest() {
    // The engine appends to `written` while allocations are counted.
    constexpr size_t kReservedSize = size_t{1} << 20;
    for (size_t client = 0; client < kClientCount; ++client)
      harness_.connect_client().written.reserve(kReservedSize);
    for (FakeNodeConnection& connection : harness_.connector.connections)
      connection.written.reserve(kReservedSize);
  }

  void send(size_t client, const std::string& bytes) override {
    harness_.clients[client].unread += bytes;
  }

  std::string receive(size_t client, std::string_view suffix) override {
    std::string& written = harness_.clients[client].written;
    for (int iteration = 0; iteration < 10'000 && !written.ends_with(suffix); ++iteration)
      run_iteration();
    std::string replies = written;
    written.clear();
    return replies;
  }

 private:
  void run_iteration() {
    set_allocation_counting(true);
    harness_.skip_time(1ms);
    for (FakeTransport& transport : harness_.clients) transport.deliver_unread();
    for (FakeNodeConnection& connection : harness_.connector.connections)
      connection.deliver_unread();
    harness_.engine.run_pending_work();
    set_allocation_counting(false);
    for (FakeNodeConnection& connection : harness_.connector.connections) {
      while (connection.serve_next()) continue;
    }
  }

  EngineHarness harness_{make_workload_config("a:1, b:1, c:1", GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Allocation, EngineAllocationTest, kRouteSettings);

TEST_P(EngineAllocationTest, DoesNotAllocateAfterWarmUp) {
  const uint64_t initial_count = get_allocation_count();
  int round = 0;
  while (round < 60) run_workload_round(*this, round++);
  const uint64_t warm_up_count = get_allocation_count();
  ASSERT_GT(warm_up_count, initial_count) << "the warm-up recorded no allocation";
  // Peak pool usage varies with key placement, so measure with fewer clients than the warm-up.
  while (round < 160) run_workload_round(*this, round++, kClientCount * 3 / 4);
  EXPECT_EQ(get_allocation_count() - warm_up_count, 0U);
}

TEST(Allocation, CountsEveryAllocationFunction) {
  const uint64_t initial_count = get_allocation_count();
  set_allocation_counting(true);
  ::operator delete(::operator new(1));
  ::operator delete(::operator new(1, std::align_val_t{64}), std::align_val_t{64});
  void* volatile block = std::malloc(1);
  std::free(block);
  set_allocation_counting(false);
  EXPECT_EQ(get_allocation_count() - initial_count, 3U);
}

}  // namespace
}  // namespace mcsidecar
