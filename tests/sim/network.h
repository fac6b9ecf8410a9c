// Simulated connections. Bytes stay in order, but are delayed, split into segments, blocked by
// faults and limited by a send window. A Socket calls the engine as the connections in proxy/io do.
#pragma once

#include <deque>
#include <string>

#include "proxy/worker/transport.h"
#include "tests/sim/scenario.h"

namespace mcsidecar::sim {

class SimulatedWorker;

// The client's end of a connection to a sidecar.
class RemoteEndpoint {
 public:
  // Must erase the bytes that it consumes from `input`.
  virtual void on_bytes(std::string& input) = 0;
  virtual void on_closed() = 0;

 protected:
  ~RemoteEndpoint() = default;
};

class Socket final : public Transport {
 public:
  Socket(Simulation& simulation, SimulatedWorker& worker, RemoteEndpoint& client);
  Socket(Simulation& simulation, SimulatedWorker& worker, size_t node, TransportHandler& handler);

  // Called by the client or node end.
  void send(std::string_view bytes);
  void close_remote();
  void reset();
  void stop_reading() { is_blackholed_ = true; }

  // Called by Simulation and SimulatedWorker.
  void apply_fault(const Fault& fault);
  void set_handler(TransportHandler* handler) { handler_ = handler; }
  void dispatch_events();
  void close() override;
  bool belongs_to(const SimulatedWorker& worker) const { return &worker == &worker_; }

 private:
  struct Segment {
    Time due;
    std::string bytes;  // Empty for the end of the stream.
  };
  struct Channel {
    std::deque<Segment> segments;
    bool is_scheduled = false;
  };

  bool write(WriteBuffer& output) override;
  void resume_reading() override;
  bool has_unread_bytes() const override { return !receive_buffer_.empty(); }

  void connect();
  void enqueue_bytes(Channel& channel, std::string_view bytes);
  void schedule_delivery(Channel& channel, Time due);
  void deliver_segment(Channel& channel);
  void deliver_to_remote(const std::string& bytes);
  void deliver_to_worker(const std::string& bytes);
  void notify_worker();
  Time get_fault_end(Effect effect) const;

  Simulation& simulation_;
  SimulatedWorker& worker_;
  RemoteEndpoint* client_ = nullptr;  // Null for a connection to a node.
  size_t node_ = kAll;
  TransportHandler* handler_ = nullptr;
  size_t id_;
  Channel outbound_;  // From the worker.
  Channel inbound_;   // To the worker.
  std::string receive_buffer_;
  std::string remote_receive_buffer_;
  size_t bytes_in_flight_ = 0;
  Time close_time_ = kForever;
  bool is_reading_ = true;
  bool is_write_blocked_ = false;
  bool is_writable_ = false;
  bool is_at_eof_ = false;
  bool is_reset_ = false;
  bool is_blackholed_ = false;
};

}  // namespace mcsidecar::sim
