#include "tests/sim/network.h"

#include "tests/sim/simulated_worker.h"
#include "tests/sim/simulation.h"

namespace mcsidecar::sim {

namespace {

// How long after its connection closes a segment can still be delivered.
constexpr Duration kMaxDelayAfterClose = 50ms;

}  // namespace

Socket::Socket(Simulation& simulation, SimulatedWorker& worker, RemoteEndpoint& client)
    : simulation_(simulation), worker_(worker), client_(&client), id_(simulation.sockets.size()) {}

Socket::Socket(Simulation& simulation, SimulatedWorker& worker, size_t node,
               TransportHandler& handler)
    : simulation_(simulation),
      worker_(worker),
      node_(node),
      handler_(&handler),
      id_(simulation.sockets.size()) {
  simulation_.clock.schedule_after(simulation_.sample_latency() * 2, [this] { connect(); });
}

void Socket::connect() {
  if (handler_ == nullptr) return;
  const Time now = simulation_.clock.now();
  if (get_fault_end(Effect::Partition) > now) {
    return simulation_.clock.schedule_at(get_fault_end(Effect::Partition), [this] { connect(); });
  }
  if (get_fault_end(Effect::Refuse) > now) return reset();
  is_writable_ = true;
  notify_worker();
}

Time Socket::get_fault_end(Effect effect) const {
  return client_ != nullptr ? Time{} : simulation_.get_fault_end(effect, worker_.sidecar, node_);
}

void Socket::apply_fault(const Fault& fault) {
  if (client_ != nullptr || !fault.affects(worker_.sidecar, node_)) return;
  if (fault.kind->effect == Effect::Refuse) reset();
  if (fault.kind->effect == Effect::Blackhole) is_blackholed_ = true;
}

void Socket::reset() {
  outbound_.segments.clear();
  inbound_.segments.clear();
  is_reset_ = is_at_eof_ = true;
  is_writable_ |= std::exchange(is_write_blocked_, false);  // As epoll reports an error.
  notify_worker();
}

bool Socket::write(WriteBuffer& output) {
  if (is_reset_) return false;
  std::array<iovec, 16> slices{};
  std::string bytes;
  for (const iovec& slice : output.peek(slices)) {
    const size_t free_bytes = simulation_.scenario.send_window - bytes_in_flight_ - bytes.size();
    bytes.append(static_cast<const char*>(slice.iov_base), std::min(slice.iov_len, free_bytes));
  }
  output.consume(bytes.size());
  bytes_in_flight_ += bytes.size();
  is_write_blocked_ = !output.empty();
  if (!bytes.empty()) enqueue_bytes(outbound_, bytes);
  return true;
}

void Socket::send(std::string_view bytes) {
  if (!bytes.empty()) enqueue_bytes(inbound_, bytes);
}

void Socket::close_remote() {
  enqueue_bytes(inbound_, {});
}

void Socket::close() {
  if (close_time_ != kForever) return;
  handler_ = nullptr;
  close_time_ = simulation_.clock.now();
  simulation_.clock.trace("w{} closes [{}]", worker_.index, id_);
  if (client_ != nullptr) return enqueue_bytes(outbound_, {});
  if (get_fault_end(Effect::Partition) <= close_time_) return;
  // A partition discards the segments in flight, unless it ends within kMaxDelayAfterClose.
  if (get_fault_end(Effect::Partition) > close_time_ + kMaxDelayAfterClose) {
    outbound_.segments.clear();
  }
}

void Socket::enqueue_bytes(Channel& channel, std::string_view bytes) {
  Random& random = simulation_.random;
  const Time now = simulation_.clock.now();
  for (int split_count = 0; split_count < 3 && bytes.size() > 1; ++split_count) {
    if (!random.one_in(simulation_.scenario.split_one_in)) break;
    const size_t size = 1 + random.next_index(bytes.size() - 1);
    channel.segments.push_back(
        {now + simulation_.sample_latency(), std::string(bytes.substr(0, size))});
    bytes.remove_prefix(size);
  }
  channel.segments.push_back({now + simulation_.sample_latency(), std::string(bytes)});
  schedule_delivery(channel, channel.segments.front().due);
}

void Socket::schedule_delivery(Channel& channel, Time due) {
  if (!std::exchange(channel.is_scheduled, true)) {
    simulation_.clock.schedule_at(due, [this, &channel] { deliver_segment(channel); });
  }
}

void Socket::deliver_segment(Channel& channel) {
  channel.is_scheduled = false;
  const bool is_outbound = &channel == &outbound_;
  if (channel.segments.empty() || (is_blackholed_ && (is_outbound || client_ == nullptr))) return;
  const Time blocked_until = std::max(get_fault_end(Effect::Partition),
                                      is_outbound ? get_fault_end(Effect::Stall) : Time{});
  if (blocked_until > simulation_.clock.now()) {
    return schedule_delivery(channel, blocked_until + simulation_.sample_latency());
  }

  const std::string bytes = std::move(channel.segments.front().bytes);
  channel.segments.pop_front();
  if (!channel.segments.empty()) schedule_delivery(channel, channel.segments.front().due);
  is_outbound ? deliver_to_remote(bytes) : deliver_to_worker(bytes);
}

void Socket::deliver_to_remote(const std::string& bytes) {
  if (bytes.empty()) return client_->on_closed();
  bytes_in_flight_ -= bytes.size();
  if (std::exchange(is_write_blocked_, false)) {
    is_writable_ = true;
    notify_worker();
  }
  remote_receive_buffer_ += bytes;
  if (client_ != nullptr) return client_->on_bytes(remote_receive_buffer_);

  Clock& clock = simulation_.clock;
  ModelNode& node = simulation_.nodes[node_];
  const size_t change_count = node.changes().size();
  const std::string requests = clock.is_tracing ? remote_receive_buffer_ : std::string();
  const std::string replies = node.execute_commands(remote_receive_buffer_);
  if (clock.is_tracing && !replies.empty()) {
    clock.trace("  n{} from w{} [{}]: {} => {}", node_, worker_.index, id_,
                abbreviate_bytes(requests), abbreviate_bytes(replies));
  }
  if (close_time_ != kForever && node.changes().size() > change_count) {
    simulation_.late_writes.push_back({worker_.index, close_time_, clock.now()});
  }
  const bool is_corrupted = get_fault_end(Effect::Corrupt) > clock.now() && !replies.empty();
  send(is_corrupted ? "HTTP/1.1 400 Bad Request\r\n" : replies);
}

void Socket::deliver_to_worker(const std::string& bytes) {
  is_at_eof_ |= bytes.empty();
  receive_buffer_ += bytes;
  notify_worker();
}

void Socket::resume_reading() {
  is_reading_ = true;
  if (!receive_buffer_.empty() || is_at_eof_) notify_worker();
}

void Socket::notify_worker() {
  if (handler_ != nullptr) worker_.mark_ready(*this);
}

void Socket::dispatch_events() {
  if (handler_ != nullptr && std::exchange(is_writable_, false)) handler_->on_writable();
  if (handler_ == nullptr || !is_reading_ || (receive_buffer_.empty() && !is_at_eof_)) return;
  is_reading_ = false;
  const std::span<char> space = handler_->get_read_space();
  if (space.empty()) return;
  if (receive_buffer_.empty()) {
    return is_reset_ ? handler_->on_end(CloseCause::NetworkError, "connection reset")
                     : handler_->on_end(CloseCause::EndOfStream, {});
  }
  const size_t size = receive_buffer_.copy(space.data(), space.size());
  receive_buffer_.erase(0, size);
  handler_->on_read(size);
  resume_reading();
}

}  // namespace mcsidecar::sim
