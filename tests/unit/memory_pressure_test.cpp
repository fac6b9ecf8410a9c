// Memory pressure delays clients, but changes no reply.
#include <gtest/gtest.h>

#include "proxy/base/format.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

class MemoryPressureTest : public testing::Test {
 protected:
  static constexpr size_t kLimit = size_t{4} << 20;

  struct Multiget {
    std::string request;
    std::string reply;
  };

  // Stores `key_count` values of `value_size` bytes, and returns the command that fetches them.
  Multiget store_items(std::string_view command, std::string_view prefix, size_t key_count,
                       size_t value_size) {
    Multiget multiget{std::string(command)};
    for (size_t index = 0; index < key_count; ++index) {
      const std::string key = format_string("{}{}", prefix, index);
      const std::string value(value_size, static_cast<char>('a' + index % 26));
      server.items.put(key, value);
      multiget.request += " " + key;
      multiget.reply += format_string("VALUE {} 0 {}\r\n{}\r\n", key, value_size, value);
    }
    multiget.request += "\r\n";
    multiget.reply += "END\r\n";
    return multiget;
  }

  // Every client sends one multiget, and then reads `bytes_per_step` bytes each 10 ms.
  void expect_complete_replies(std::string_view command, size_t client_count, size_t key_count,
                               size_t value_size, size_t bytes_per_step) {
    std::deque<std::pair<FakeTransport*, Multiget>> clients;
    for (size_t index = 0; index < client_count; ++index) {
      clients.emplace_back(
          &harness.connect_client(),
          store_items(command, format_string("c{}:", index), key_count, value_size));
    }
    for (auto& [client, multiget] : clients) {
      client->write_capacity = 0;
      client->unread = multiget.request;
    }
    const auto is_complete = [](const auto& pair) {
      return pair.first->written.ends_with("END\r\n");
    };
    for (int step = 0; step < 5000 && !std::ranges::all_of(clients, is_complete); ++step) {
      for (auto& [client, multiget] : clients) client->set_write_capacity(bytes_per_step);
      harness.advance_time(10ms);
      ASSERT_LE(get_used_bytes(), kLimit);
    }
    for (auto& [client, multiget] : clients) {
      EXPECT_TRUE(client->written == multiget.reply)
          << client->written.size() << " of " << multiget.reply.size() << " bytes";
    }
  }

  size_t get_used_bytes() { return harness.engine.memory().used(); }

  EngineHarness harness{
      "memory_limit: 4MiB\n"
      "pools: {main: {nodes: [a:1], timeout: 30s}, b: {nodes: [b:1], timeout: 30s}}\n"
      "routes: [{prefix: '', pool: main}, {prefix: b, pool: b}]"};
  FakeServer& server = harness.get_server("a");
};

TEST_F(MemoryPressureTest, ConcurrentMultigetsOfLargeValuesReturnEveryHit) {
  expect_complete_replies("get", 6, 12, 300'000, 100'000);
}

TEST_F(MemoryPressureTest, ConcurrentMultigetsOfSmallValuesReturnEveryHit) {
  expect_complete_replies("get", 40, 200, 1500, 20'000);
}

TEST_F(MemoryPressureTest, ValuesNearMaximumSizeAreServedSequentially) {
  expect_complete_replies("get", 4, 2, 1'900'000, 500'000);
}

TEST_F(MemoryPressureTest, GetAndTouchReturnsEveryHitAndSetsTtl) {
  expect_complete_replies("gat 500", 6, 12, 300'000, 100'000);
  EXPECT_EQ(server.items.find("c5:11")->ttl, 500);
}

TEST_F(MemoryPressureTest, GetAndTouchThatExpiresItsItemsReturnsEveryHit) {
  expect_complete_replies("gat -1", 4, 10, 900'000, 500'000);
}

TEST_F(MemoryPressureTest, StalledReadersAreClosedSoThatOthersProgress) {
  const Multiget large = store_items("get", "large", 4, 1'500'000);
  std::vector<FakeTransport*> stalled_clients;
  for (int index = 0; index < 2; ++index) {
    stalled_clients.push_back(&harness.connect_client());
    stalled_clients.back()->write_capacity = 0;
    harness.send(*stalled_clients.back(), large.request);
  }
  FakeTransport& client = harness.connect_client();
  harness.send(client, large.request);
  harness.advance_time(4s);
  EXPECT_TRUE(client.written == large.reply) << client.written.size() << " bytes";
  EXPECT_TRUE(std::ranges::any_of(stalled_clients, &FakeTransport::is_closed));
}

TEST_F(MemoryPressureTest, StalledReaderIsKeptWithoutPressure) {
  const Multiget multiget = store_items("get", "k", 3, 100'000);
  FakeTransport& client = harness.connect_client();
  client.write_capacity = 0;
  harness.send(client, multiget.request);
  harness.advance_time(60s);
  client.set_write_capacity(SIZE_MAX);
  harness.run_until_idle();
  EXPECT_TRUE(client.written == multiget.reply);
}

TEST_F(MemoryPressureTest, SmallGetDoesNotWaitBehindLargeValues) {
  const Multiget large = store_items("get", "large", 4, 1'500'000);
  const Multiget small = store_items("get", "small", 1, 10);
  const Multiget medium = store_items("get", "medium", 1, 10'000);
  FakeTransport& client = harness.connect_client();
  ASSERT_EQ(harness.send_and_receive(client, medium.request), medium.reply);
  for (int index = 0; index < 3; ++index) {
    FakeTransport& blocked_client = harness.connect_client();
    blocked_client.write_capacity = 0;
    harness.send(blocked_client, large.request);
  }
  EXPECT_EQ(harness.send_and_receive(harness.connect_client(), small.request), small.reply);
  EXPECT_EQ(harness.send_and_receive(client, medium.request), medium.reply);
}

// The store is granted its memory while its client's earlier get still waits for memory.
TEST_F(MemoryPressureTest, GetFollowedByLargeStoreCompletes) {
  const Multiget large = store_items("get", "large", 1, 1'900'000);
  const std::string store = format_string("set k 0 0 300000\r\n{}\r\n", std::string(300'000, 'v'));
  FakeTransport& client = harness.connect_client();
  ASSERT_TRUE(harness.send_and_receive(client, large.request) == large.reply);
  // Each gat holds a reservation until its node answers.
  FakeServer& slow_server = harness.get_server("b");
  slow_server.items.put("b", std::string(500'000, 'v'));
  slow_server.mode = FakeServer::Mode::Unresponsive;
  for (int index = 0; index < 2; ++index) {
    harness.connect_client().write_capacity = 0;
    harness.send(harness.clients.back(), "gat 1 b\r\n");
  }
  harness.send(client, large.request + store);
  ASSERT_EQ(client.written.size(), 0U);

  slow_server.mode = FakeServer::Mode::Serving;
  harness.run_until_idle();
  for (FakeTransport& each : harness.clients) each.set_write_capacity(SIZE_MAX);
  harness.advance_time(100ms);
  EXPECT_TRUE(client.written == large.reply + "STORED\r\n");
}

TEST_F(MemoryPressureTest, ReadersThatWaitForRefillDoNotDelayIt) {
  const Multiget hot = store_items("get", "hot", 1, 200'000);
  for (int index = 0; index < 16; ++index) {
    ASSERT_TRUE(harness.send_and_receive(harness.connect_client(), hot.request) == hot.reply);
  }
  FakeTransport& loader = harness.clients.front();
  const std::string value = server.items.get_value("hot0");
  ASSERT_EQ(harness.send_and_receive(loader, "delete hot0\r\n"), "DELETED\r\n");
  for (FakeTransport& client : harness.clients) harness.send(client, hot.request);
  ASSERT_EQ(loader.take_written(), "END\r\n");
  harness.send(loader, format_string("set hot0 0 0 {}\r\n{}\r\n", value.size(), value));
  EXPECT_EQ(loader.take_written(), "STORED\r\n");
  harness.advance_time(50ms);
  EXPECT_EQ(std::ranges::count(harness.clients, hot.reply, &FakeTransport::written), 15);
}

TEST_F(MemoryPressureTest, FrozenNodeDoesNotDelayLargeValuesOfOtherNodes) {
  const Multiget healthy = store_items("get", "k", 1, 500'000);
  harness.get_server("b").items.put("b", server.items.get_value("k0"));
  for (int index = 0; index < 9; ++index) {
    ASSERT_GT(harness.send_and_receive(harness.connect_client(), "get b\r\n").size(), 500'000U);
  }
  harness.get_server("b").mode = FakeServer::Mode::Unresponsive;
  for (int index = 1; index < 9; ++index) harness.send(harness.clients[index], "get b\r\n");
  FakeTransport& client = harness.clients.front();
  EXPECT_TRUE(harness.send_and_receive(client, healthy.request) == healthy.reply);
  const std::string store = format_string("set k 0 0 500000\r\n{}\r\n", std::string(500'000, 'v'));
  EXPECT_EQ(harness.send_and_receive(client, store), "STORED\r\n");
}

// The replies wait behind that of a frozen node, and are evicted.
class EvictedReplyTest : public MemoryPressureTest {
 protected:
  void send_and_evict(const std::string& request) {
    harness.get_server("b").mode = FakeServer::Mode::Unresponsive;
    harness.send(client, "get b\r\n" + request);
    Multiget large = store_items("get", "large", 1, 1'900'000);
    for (int index = 0; index < 2; ++index) {
      harness.connect_client().write_capacity = 0;
      harness.send(harness.clients.back(), large.request);
    }
    harness.advance_time(300ms);
  }

  std::string finish_request() {
    for (FakeTransport& each : harness.clients) each.set_write_capacity(SIZE_MAX);
    harness.get_server("b").mode = FakeServer::Mode::Serving;
    harness.advance_time(300ms);
    return client.take_written();
  }

  FakeTransport& client = harness.connect_client();
};

TEST_F(EvictedReplyTest, LaterGetOfSameKeyIsNotOlder) {
  server.items.put("k", std::string(100'000, 'v'));
  send_and_evict("get k\r\nmg k f\r\n");
  server.items.put("k", "new", 7);
  EXPECT_EQ(finish_request(), "END\r\nVALUE k 7 3\r\nnew\r\nEND\r\nHD f7\r\n");
}

TEST_F(EvictedReplyTest, GetAndTouchOfItemDeletedMeanwhileMisses) {
  server.items.put("k", std::string(100'000, 'v'));
  send_and_evict("gat 100 k\r\n");
  EXPECT_EQ(harness.send_and_receive(harness.connect_client(), "delete k\r\n"), "DELETED\r\n");
  EXPECT_EQ(finish_request(), "END\r\nEND\r\n");
}

TEST_F(MemoryPressureTest, GetsSkippedAfterDisconnectAreNotCounted) {
  std::string requests;
  for (int index = 0; index < 1000; ++index) requests += "get absent\r\n";
  FakeTransport& client = harness.connect_client();
  client.fails_writes = true;
  harness.send(client, requests);
  EXPECT_GT(harness.engine.counters()[ClientStat::GetMisses].value(), 0U);
  EXPECT_EQ(harness.engine.counters()[ClientStat::GetHits].value(), 0U);
}

// The reads wait for their namespace's version first, and allocate most of their state afterwards.
TEST(MemoryPressure, PatternStateOfWaitingReadsStaysWithinLimit) {
  EngineHarness harness(
      "memory_limit: 4MiB\npools: {main: {nodes: [a:1, b:1], timeout: 30s}}\n"
      "routes: [{prefix: '', copies: 2, namespace: {segments: 1}}]");
  harness.run_until_idle();
  for (const char* host : {"a", "b"})
    harness.get_server(host).mode = FakeServer::Mode::Unresponsive;
  for (int client = 0; client < 40; ++client) {
    std::string request = "get";
    for (int key = 0; key < 128; ++key) request += format_string(" n:{}:{}", client, key);
    harness.send(harness.connect_client(), request + "\r\n");
  }
  for (const char* host : {"a", "b"}) harness.get_server(host).mode = FakeServer::Mode::Serving;
  for (bool has_progress = true; has_progress;) {
    has_progress = false;
    for (FakeNodeConnection& connection : harness.connector.connections) {
      has_progress |= connection.run_step();
      has_progress |= connection.deliver_unread();
    }
    harness.engine.run_pending_work();
    ASSERT_LE(harness.engine.memory().used(), size_t{4} << 20);
  }
  harness.advance_time(1s);
  for (FakeTransport& client : harness.clients) EXPECT_EQ(client.written, "END\r\n");
}

TEST_F(MemoryPressureTest, ConcurrentLargeStoresAllSucceed) {
  const std::string value(1'000'000, 'v');
  std::deque<FakeTransport*> clients;
  for (int index = 0; index < 8; ++index) clients.push_back(&harness.connect_client());
  for (size_t index = 0; index < clients.size(); ++index) {
    clients[index]->unread = format_string("set k{} 0 0 {}\r\n{}\r\n", index, value.size(), value);
  }
  harness.advance_time(1s);
  for (size_t index = 0; index < clients.size(); ++index) {
    EXPECT_EQ(clients[index]->written, "STORED\r\n");
    EXPECT_TRUE(server.items.get_value(format_string("k{}", index)) == value);
  }
}

TEST_F(MemoryPressureTest, DisconnectWhileWaitingReleasesAllMemory) {
  const Multiget large = store_items("get", "large", 4, 1'500'000);
  harness.run_until_idle();
  const size_t idle_bytes = get_used_bytes();
  std::vector<FakeTransport*> clients;
  for (int index = 0; index < 4; ++index) {
    clients.push_back(&harness.connect_client());
    clients.back()->write_capacity = 0;
    harness.send(*clients.back(), large.request);
  }
  for (FakeTransport* client : clients) client->close_remote("reset");
  harness.run_until_idle();
  EXPECT_EQ(get_used_bytes(), idle_bytes);
  EXPECT_TRUE(harness.send_and_receive(harness.connect_client(), large.request) == large.reply);
}

}  // namespace
}  // namespace mcsidecar
