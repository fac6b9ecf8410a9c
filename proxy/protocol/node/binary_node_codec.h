// The binary protocol towards a node, which is the only protocol that a node with SASL accepts. It
// can express every classic and binary command, and the meta commands with a classic equivalent.
#pragma once

#include <expected>
#include <string>

#include "proxy/protocol/binary_packet.h"
#include "proxy/protocol/node/node_codec.h"
#include "proxy/protocol/value_reader.h"

namespace mcsidecar {

class BinaryNodeCodec final : public NodeCodec {
 public:
  explicit BinaryNodeCodec(MemoryPool& memory) : memory_(memory) {}

  Request make_login_request(const Credentials& credentials) override;
  // The request must pass check_binary_support().
  void write(Exchange& exchange, WriteBuffer& out) override;
  Result parse(ReplyRun& run, Exchange& exchange) override;

 private:
  Result parse_packet(std::string_view& input, Exchange& exchange);
  Result start_value(const binary::Header& header, std::string_view& input, Exchange& exchange);
  Result append_stat(std::string_view name, std::string_view value, Reply& reply);
  Reply make_failure_reply(uint16_t status, const Request& request);

  MemoryPool& memory_;
  uint32_t request_count_ = 0;  // Each request's sequence number is its opaque.
  uint32_t reply_count_ = 0;
  ValueReader value_reader_;
  bool is_in_value_ = false;
  std::string stats_;
};

}  // namespace mcsidecar
