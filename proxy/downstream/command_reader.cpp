#include "proxy/downstream/command_reader.h"

#include "proxy/protocol/binary_packet.h"
#include "proxy/protocol/client/classic_commands.h"
#include "proxy/worker/route_table.h"

namespace mcsidecar {

namespace {

// A paused reader keeps its unparsed bytes in memory, so reads are small.
constexpr size_t kReadSize = size_t{16} << 10;
constexpr size_t kHighWatermarkReadSize = 512;

}  // namespace

CommandReader::CommandReader(EngineContext& context, MemoryScheduler& scheduler, Flushable& session,
                             Pipeline& pipeline, ReplyWriter& writer)
    : context_(context),
      memory_(context.worker.memory),
      scheduler_(scheduler),
      pipeline_(pipeline),
      writer_(writer),
      input_(memory_, *context.read_scratch),
      memory_waiter_(scheduler, session) {}

std::span<char> CommandReader::prepare_read() {
  const size_t size = memory_.is_above_high_watermark() ? kHighWatermarkReadSize : kReadSize;
  return input_.prepare(size + (state_ == State::Value ? value_reader_.remaining_bytes() : 0));
}

void CommandReader::commit_read(size_t bytes) {
  context_.counters[ClientStat::BytesRead] += bytes;
  input_.commit(bytes);
  recent_bytes_ += bytes;
  ++pipeline_.client().read_count;
  if (codec_ != nullptr) return;
  const bool is_binary = static_cast<uint8_t>(input_.unparsed()[0]) == binary::kRequestMagic;
  codec_ = is_binary ? static_cast<ClientCodec*>(&binary_codec_) : &text_codec_;
  writer_.set_codec(*codec_);
  if (!context_.route_table->config().users.empty()) authenticator_.emplace();
}

void CommandReader::close() {
  state_ = State::Closed;
  needs_input_ = false;
  command_.reset();
  input_.clear();
  memory_waiter_.cancel();
  stall_detector_.record_complete_transfer();
}

void CommandReader::read_batch() {
  const Pipeline::Capacity capacity =
      writer_.is_full() ? Pipeline::Capacity{} : pipeline_.get_capacity();
  const auto has_capacity = [&] {
    return batch_ ? batch_->size() < capacity.entry_count &&
                        batch_->value_bytes() < capacity.value_bytes
                  : capacity.entry_count > 0;
  };
  needs_input_ = false;
  for (bool may_continue = true; may_continue;) {
    switch (state_) {
      case State::Header: may_continue = has_capacity() && parse_header(); break;
      case State::Keys: may_continue = has_capacity() && read_keys(capacity.entry_count); break;
      case State::ValueAllocation: may_continue = allocate_value(); break;
      case State::Value: may_continue = read_value(); break;
      case State::Closed: may_continue = false; break;
    }
  }
  if (state_ == State::Header || state_ == State::Closed) command_.reset();
  input_.retain();

  if (batch_ || !needs_input_ || !has_partial_command()) stall_detector_.record_complete_transfer();
  if (needs_input_ && has_partial_command()) {
    stall_detector_.record_partial_transfer(recent_bytes_, context_.worker.now);
  }
  recent_bytes_ = 0;
  if (batch_) pipeline_.add_batch(std::move(batch_));
  // An unfinished command must not be delayed by a read that waits for another client.
  if (command_ && command_->request.op != Op::None) pipeline_.cancel_wait();
}

bool CommandReader::parse_header() {
  needs_input_ = input_.unparsed().empty();
  if (needs_input_) return false;
  if (command_) {
    std::destroy_at(command_.get());
    std::construct_at(command_.get());
  } else {
    command_ = make_pooled<ParsedCommand>(memory_);
  }
  const ParseResult result = parse_command();
  needs_input_ = result == ParseResult::NeedMore;
  if (needs_input_) return false;

  if (text_codec_.has_more_keys()) {
    state_ = State::Keys;
  } else if (command_->value_size) {
    state_ = State::ValueAllocation;
  } else {
    add_command_to_batch();
    if (result == ParseResult::LastCommand) state_ = State::Closed;
  }
  return true;
}

ParseResult CommandReader::parse_command() {
  std::string_view& input = input_.unparsed();
  if (!authenticator_) return codec_->parse(input, *command_);
  const std::vector<Credentials>& users = context_.route_table->config().users;
  const bool is_binary = codec_ == &binary_codec_;
  if (users.empty()) authenticator_.reset();
  if (!authenticator_ || !authenticator_->should_parse(input, is_binary)) {
    return codec_->parse(input, *command_);
  }
  using Attempt = ClientAuthenticator::Attempt;
  const auto [result, attempt] =
      authenticator_->parse(input, is_binary, users, command_->reply_context);
  if (attempt != Attempt::None) ++context_.counters[ClientStat::AuthAttempts];
  if (attempt == Attempt::Rejected) ++context_.counters[ClientStat::AuthErrors];
  return result;
}

// A long get line continues in the next batch. Its Command has no value, so moving it is a copy.
bool CommandReader::read_keys(size_t max_batch_size) {
  RequestBatch& batch = get_batch();
  batch.add_command(std::move(*command_));
  std::string_view input = input_.unparsed();
  do {
    const std::string_view key = text_codec_.take_key(input);
    batch.add_key(key, !text_codec_.has_more_keys());
  } while (text_codec_.has_more_keys() && batch.size() < max_batch_size);
  input_.unparsed() = input;
  if (!text_codec_.has_more_keys()) state_ = State::Header;
  return true;
}

bool CommandReader::allocate_value() {
  using Result = MemoryScheduler::Waiter::Result;
  Request& request = command_->request;
  const size_t size = command_->value_size.value_or(0);
  if (request.op != Op::Store) {
    // The command was rejected, so its value is skipped.
  } else if (size > memory_.max_value_size()) {
    memory_waiter_.cancel();
    request.value_rejection = ValueRejection::TooLarge;
  } else {
    // A store may have to wait for an earlier fetch. If its value took the memory that the fetch
    // needs, neither could finish.
    if (size > MemoryPool::kMaxSmallSize && memory_.used() + size > memory_.limit() / 8 &&
        ((batch_ && batch_->has_fetches()) || pipeline_.has_fetches())) {
      memory_waiter_.cancel();
      return false;
    }
    // A pattern may need a second buffer, for the encoded value.
    const size_t reserved_size =
        size <= MemoryPool::kMaxSmallSize ? size : std::min(size * 2, memory_.max_value_size());
    const Result result = memory_waiter_.reserve(reserved_size);
    if (result == Result::Waiting) return false;
    if (result == Result::TimedOut) {
      request.value_rejection = ValueRejection::OutOfMemory;
    } else {
      request.value = SharedBuffer(memory_, size);
      scheduler_.release(reserved_size);
    }
  }
  value_reader_.start(size, codec_ == &text_codec_, request.value.data());
  state_ = State::Value;
  return true;
}

bool CommandReader::read_value() {
  needs_input_ = !value_reader_.read(input_.unparsed());
  if (needs_input_) return false;
  const Request& request = command_->request;
  if (!value_reader_.has_valid_terminator() && request.op == Op::Store &&
      request.value_rejection == ValueRejection::None) {
    reject_bad_chunk(*command_);
  }
  add_command_to_batch();
  state_ = State::Header;
  return true;
}

RequestBatch& CommandReader::get_batch() {
  if (!batch_) {
    batch_ = make_pooled<RequestBatch>(memory_, memory_, pipeline_.client(), context_.worker.now);
  }
  return *batch_;
}

void CommandReader::add_command_to_batch() {
  const std::string_view key = command_->key;
  RequestBatch& batch = get_batch();
  batch.add_command(std::move(*command_));
  batch.add_key(key, true);
}

}  // namespace mcsidecar
