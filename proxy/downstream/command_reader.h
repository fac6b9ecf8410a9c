// Parses one client's bytes into batches for its Pipeline. The first byte selects the protocol.
//
// It pauses while the pipeline has no capacity, and while a store's value waits for memory. A value
// that cannot be buffered is skipped, and the store fails as it would on memcached.
#pragma once

#include "proxy/base/read_buffer.h"
#include "proxy/downstream/pipeline.h"
#include "proxy/protocol/client/binary_codec.h"
#include "proxy/protocol/client/client_authenticator.h"
#include "proxy/protocol/client/text_codec.h"
#include "proxy/protocol/value_reader.h"

namespace mcsidecar {

class CommandReader {
 public:
  CommandReader(EngineContext& context, MemoryScheduler& scheduler, Flushable& session,
                Pipeline& pipeline, ReplyWriter& writer);

  // Requires needs_input(). Empty if a long line exceeds the memory limit.
  std::span<char> prepare_read();
  void commit_read(size_t bytes);
  // Parses as much as the pipeline can take, and adds it as one batch.
  void read_batch();
  // Discards all unparsed input and accepts no more.
  void close();

  // It can do nothing more until bytes arrive.
  bool needs_input() const { return needs_input_; }
  bool is_closed() const { return state_ == State::Closed; }
  bool has_partial_command() const { return state_ == State::Value || input_.buffered_bytes() > 0; }
  size_t buffered_bytes() const {
    return input_.buffered_bytes() + (command_ ? command_->request.value.size() : 0);
  }
  const StallDetector& stall_detector() const { return stall_detector_; }

 private:
  enum class State : uint8_t {
    Header,           // The next bytes start a command.
    Keys,             // They are the remaining keys of a get line.
    ValueAllocation,  // They are a value that has no buffer yet.
    Value,
    Closed,  // After quit, a fatal protocol error, or close().
  };

  // Each returns false if reading must stop for now.
  bool parse_header();
  bool read_keys(size_t max_batch_size);
  bool allocate_value();
  bool read_value();

  ParseResult parse_command();
  RequestBatch& get_batch();
  void add_command_to_batch();

  EngineContext& context_;
  MemoryPool& memory_;
  MemoryScheduler& scheduler_;
  Pipeline& pipeline_;
  ReplyWriter& writer_;
  ReadBuffer input_;
  TextCodec text_codec_;
  BinaryCodec binary_codec_;
  ClientCodec* codec_ = nullptr;
  std::optional<ClientAuthenticator> authenticator_;  // If a login was required at the first byte.

  State state_ = State::Header;
  bool needs_input_ = true;
  PoolPtr<ParsedCommand> command_;  // Between reads, it exists only for an unfinished command.
  PoolPtr<RequestBatch> batch_;     // Exists only inside read_batch().
  ValueReader value_reader_;
  MemoryScheduler::Waiter memory_waiter_;
  StallDetector stall_detector_;
  size_t recent_bytes_ = 0;  // Read since the last read_batch().
};

}  // namespace mcsidecar
