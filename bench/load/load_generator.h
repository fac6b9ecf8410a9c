// One thread that drives every connection: store the keys, connect, then run.
// Any wrong or missing reply throws.
//
// Latency is a whole batch's. At a fixed rate, a batch that finds every connection busy is timed
// from its scheduled start, so a stall counts against every batch it delays.
#pragma once

#include <chrono>
#include <deque>
#include <vector>

#include "bench/load/connector.h"
#include "bench/load/histogram.h"
#include "bench/load/protocol_codec.h"

namespace mcsidecar::bench {

using Clock = std::chrono::steady_clock;

struct LoadStats {
  uint64_t keys = 0;
  Histogram latency;
};

class LoadGenerator {
 public:
  explicit LoadGenerator(const Options& options);

  void store_keys();
  void connect_all();
  // Generates load for `seconds`, then waits for outstanding replies, so every batch is counted.
  LoadStats run(double seconds);

 private:
  struct Connection {
    int fd = -1;
    RequestBatch batch;
    uint64_t keys = 0;
    Clock::time_point start_time;
  };

  Connection& take_idle_connection();
  void start_random_batch(Clock::time_point start_time);
  void start_scheduled_batches(Clock::time_point now);
  void start_batch(Connection& connection, Clock::time_point start_time);
  void write_requests(Connection& connection);
  void read_replies(Connection& connection);
  void wait_for_replies();
  void poll_events(Clock::duration timeout);

  const Options& options_;
  Connector connector_;
  Dataset dataset_;
  ProtocolCodec codec_;
  int epoll_;
  std::vector<Connection> connections_;
  std::deque<Connection*> idle_connections_;
  std::vector<char> buffer_;
  LoadStats stats_;
  Clock::time_point next_start_time_;
  bool is_backlogged_ = false;
};

}  // namespace mcsidecar::bench
