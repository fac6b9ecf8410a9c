// One simulated client connection. It sends bursts of pipelined requests, matches replies to them
// in order, and records both in Simulation::operations.
#pragma once

#include "tests/sim/network.h"
#include "tests/sim/protocol_codecs.h"

namespace mcsidecar::sim {

class Client final : private RemoteEndpoint {
 public:
  enum class Role : uint8_t {
    // Sends random commands until kTrafficEnd. A new client replaces it when it disconnects.
    Mixed,
    StampedeReader,  // Reads keys[0] once, and sets it after a miss.
    SlowConsumer,    // Requests a large value 60 times, and never reads.
  };

  Client(Simulation& simulation, Role role) : simulation_(simulation), role_(role) {}
  void start();

 private:
  void on_bytes(std::string& input) override;
  void on_closed() override;

  void send_next_burst();
  void schedule_next_burst();
  void add_random_operation();
  Operation& add_operation(CommandType type, const KeyInfo* key);
  void send_burst();
  void disconnect();

  Simulation& simulation_;
  Role role_;
  size_t id_ = 0;
  SimulatedWorker* worker_ = nullptr;
  Socket* socket_ = nullptr;
  const ProtocolCodec* codec_ = nullptr;
  std::vector<Operation*> burst_;
  size_t reply_count_ = 0;
  const Operation* last_cas_read_ = nullptr;
  bool is_disconnected_ = false;
};

}  // namespace mcsidecar::sim
