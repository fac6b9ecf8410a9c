// Timings around a membership switch that cannot be reproduced with real servers.
#include <gtest/gtest.h>

#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

std::shared_ptr<const CompiledConfig> make_handover_config(const std::string& node) {
  return compile_config("pools: {main: {nodes: [" + node +
                        ":1], timeout: 500ms, handover: {lead: 1s, pause: 100ms}}}\n"
                        "routes: [{prefix: guarded, stampede: {reject_stale_fills: true}}]");
}

void change_membership(EngineHarness& harness, const std::string& node) {
  harness.engine.configure(make_handover_config(node));
  harness.run_until_idle();
}

TEST(Handover, EngineCanBeDestroyedWhileWriteWaitsForSwitch) {
  EngineHarness harness(make_handover_config("a"));
  FakeTransport& client = harness.connect_client();
  change_membership(harness, "b");
  harness.advance_time(950ms);
  EXPECT_EQ(harness.send_and_receive(client, "set k 0 0 1\r\nv\r\n"), "");
  EXPECT_TRUE(harness.engine.has_work_in_flight());
}

TEST(Handover, SetDelayedPastSwitchByUnresponsiveSourceGoesToNewOwner) {
  EngineHarness harness(make_handover_config("a"));
  FakeTransport& client = harness.connect_client();
  change_membership(harness, "b");
  harness.advance_time(1100ms);
  change_membership(harness, "c");
  harness.advance_time(800ms);
  harness.get_server("a").mode = FakeServer::Mode::Unresponsive;
  harness.get_server("c").items.put("k", "old");
  harness.get_server("c").items.put("k", "old");  // Raises the item's CAS to 2.
  harness.send(client, "set k 0 0 3\r\nnew\r\n");
  harness.advance_time(3s);
  EXPECT_EQ(harness.send_and_receive(client, "get k\r\n"),
            "STORED\r\nVALUE k 0 3\r\nnew\r\nEND\r\n");
}

TEST(Handover, PreexistingItemOnJoiningNodeIsNotServed) {
  EngineHarness harness(make_handover_config("a"));
  FakeTransport& client = harness.connect_client();
  harness.get_server("a").items.put("k", "new");
  harness.get_server("b").items.put("k", "old");
  change_membership(harness, "b");
  harness.advance_time(1100ms);
  EXPECT_EQ(harness.send_and_receive(client, "get k\r\n"), "VALUE k 0 3\r\nnew\r\nEND\r\n");
}

TEST(Handover, FillIsRejectedIfKeyWasWrittenOnInterimOwner) {
  EngineHarness harness(make_handover_config("a"));
  FakeTransport& reader = harness.connect_client();
  FakeTransport& writer = harness.connect_client();
  EXPECT_EQ(harness.send_and_receive(reader, "get guarded\r\n"), "END\r\n");
  change_membership(harness, "b");
  harness.advance_time(1100ms);
  EXPECT_EQ(harness.send_and_receive(writer, "delete guarded\r\n"), "NOT_FOUND\r\n");
  change_membership(harness, "a");
  harness.advance_time(1100ms);
  EXPECT_EQ(harness.send_and_receive(reader, "set guarded 0 0 3\r\nold\r\n"), "NOT_STORED\r\n");
}

}  // namespace
}  // namespace mcsidecar
