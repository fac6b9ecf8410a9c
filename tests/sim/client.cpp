#include "tests/sim/client.h"

#include <stdexcept>

#include "tests/sim/simulation.h"

namespace mcsidecar::sim {

void Client::start() {
  Random& random = simulation_.random;
  worker_ = &simulation_.workers[random.next_index(simulation_.workers.size())];
  if (!worker_->is_alive()) return simulation_.clock.schedule_after(100ms, [this] { start(); });
  id_ = simulation_.sockets.size();
  codec_ = &kProtocolCodecs.at(random.next_index(kProtocolCodecs.size()));
  RemoteEndpoint& remote = *this;
  socket_ = &simulation_.sockets.emplace_back(simulation_, *worker_, remote);
  simulation_.clock.trace("c{} connects with protocol {} to w{}", id_, codec_->name,
                          worker_->index);
  worker_->accept(*socket_);
  send_next_burst();
}

void Client::send_next_burst() {
  if (is_disconnected_) return;
  Random& random = simulation_.random;
  const std::vector<KeyInfo>& keys = simulation_.scenario.keys;
  if (role_ == Role::StampedeReader) {
    const bool has_missed =
        !burst_.empty() && burst_[0]->type == CommandType::Get && !burst_[0]->is_hit();
    if (!burst_.empty() && !has_missed) return disconnect();
    burst_.clear();
    add_operation(has_missed ? CommandType::Set : CommandType::Get, keys.data());
  } else if (role_ == Role::SlowConsumer) {
    add_operation(CommandType::Set, &keys[1]);
    for (int count = 0; count < 60; ++count) add_operation(CommandType::Get, &keys[1]);
    socket_->stop_reading();
    simulation_.clock.schedule_at(kTrafficEnd, [this] { socket_->reset(); });
  } else {
    if (simulation_.clock.now() >= kTrafficEnd) return disconnect();
    burst_.clear();
    for (int count = random.pick({1, 1, 1, 2, 3, 6}); count > 0; --count) add_random_operation();
    if (burst_.back()->is_quiet) add_operation(CommandType::Noop, nullptr);
  }
  send_burst();
  if (role_ == Role::Mixed && simulation_.scenario.has_early_disconnects && random.one_in(8)) {
    disconnect();
  }
}

// Races are most likely when clients send at the same time or near the start or end of a fault, so
// half of the bursts are aligned to those times.
void Client::schedule_next_burst() {
  Random& random = simulation_.random;
  const Time now = simulation_.clock.now();
  Time next_time = now + random.next_duration(role_ == Role::StampedeReader ? 100ms : 2ms);
  if (role_ == Role::Mixed && random.one_in(2)) {
    constexpr Duration kWakeInterval = 300ms;
    next_time = (now / kWakeInterval + 1 + static_cast<int>(random.next_index(4))) * kWakeInterval;
    for (const Fault& fault : simulation_.scenario.faults) {
      for (const Time boundary : {fault.start - 1ms, fault.end - 1ms, fault.end + 1400ms}) {
        if (boundary > now && boundary < next_time && random.one_in(2)) next_time = boundary;
      }
    }
    next_time += random.next_duration(simulation_.scenario.max_latency * 4);
  }
  simulation_.clock.schedule_at(next_time, [this] { send_next_burst(); });
}

void Client::add_random_operation() {
  using enum CommandType;
  Random& random = simulation_.random;
  const std::vector<KeyInfo>& keys = simulation_.scenario.keys;
  const size_t first_index = 1 + random.next_index(keys.size() - 1);
  const KeyInfo* key = &keys[first_index];
  CommandType type = key->is_counter
                         ? random.pick({Get, Get, Incr, Incr, Incr, Set, Add, Delete})
                         : random.pick({Get, Get, Get, Get, Get, Get, Get, Set, Set, Set, Set,
                                        Delete, Add, Replace, Append, Prepend, Cas, Touch});
  if (type == Cas && last_cas_read_ == nullptr) type = Get;
  Operation* op = &add_operation(type, type == Cas ? last_cas_read_->key : key);
  if (type == Cas) op->cas_source = last_cas_read_;
  op->is_quiet = (op->is_store() || type == Delete) && random.one_in(4);
  op->invalidates_namespace = type == Delete && key->route->name_space && random.one_in(2);
  op->requests_cas = type == Get && random.one_in(2);
  if (type != Get || codec_->name == "meta" || !random.one_in(4)) return;
  for (size_t index = first_index + 1; index < std::min(first_index + 4, keys.size()); ++index) {
    op->has_next_key = true;
    const bool requests_cas = op->requests_cas;
    op = &add_operation(Get, &keys[index]);
    op->has_previous_key = true;
    op->requests_cas = requests_cas;
  }
}

Operation& Client::add_operation(CommandType type, const KeyInfo* key) {
  Random& random = simulation_.random;
  Operation& op = simulation_.operations.emplace_back();
  op = {.id = simulation_.operations.size() - 1, .type = type, .key = key};
  op.is_abandoned = role_ == Role::SlowConsumer;
  op.connection = id_;
  op.sidecar = worker_->sidecar;
  op.worker = worker_->index;
  op.burst_id = burst_.empty() ? op.id : burst_[0]->id;
  op.send_time = simulation_.clock.now();
  burst_.push_back(&op);
  if ((op.is_store() && !op.is_concatenation()) || type == CommandType::Touch) {
    op.ttl = random.pick({0, 59, 60, 3600, 30 * 24 * 3600});
    if (key->kind->short_ttl != 0 && role_ == Role::Mixed && random.one_in(2)) {
      op.ttl = key->kind->short_ttl;
    }
  }
  if (op.is_store() && key->is_counter) {
    op.value = std::to_string(op.id * kCounterUnit);
  } else if (op.is_store()) {
    const Scenario& scenario = simulation_.scenario;
    const size_t max_padding =
        std::min(scenario.large_value_size,
                 key->route->values.split ? SIZE_MAX : scenario.item_size_limit / 2);
    const bool is_large = role_ == Role::Mixed && !op.is_concatenation() && random.one_in(3);
    const size_t padding = role_ == Role::SlowConsumer ? max_padding
                           : is_large                  ? random.next_index(max_padding)
                                                       : 0;
    op.value =
        format_string("<{}{}>", op.id, std::string(padding, static_cast<char>('a' + op.id % 26)));
  }
  return op;
}

void Client::send_burst() {
  std::string bytes;
  for (const Operation* op : burst_) {
    codec_->encode_request(*op, bytes);
    if (simulation_.clock.is_tracing) simulation_.clock.trace("> {}", op->describe());
  }
  reply_count_ = 0;
  socket_->send(bytes);
}

void Client::on_bytes(std::string& input) {
  std::string_view rest = input;
  const size_t previous_reply_count = reply_count_;
  while (reply_count_ < burst_.size() && codec_->parse_reply(rest, *burst_[reply_count_])) {
    Operation& op = *burst_[reply_count_++];
    op.reply_time = simulation_.clock.now();
    if (op.is_hit() && op.reply_cas != 0 && !op.key->is_counter) last_cas_read_ = &op;
    if (simulation_.clock.is_tracing) simulation_.clock.trace("< {}", op.describe());
  }
  input.erase(0, input.size() - rest.size());
  if (reply_count_ < burst_.size()) return;
  if (!input.empty()) {
    throw std::runtime_error("received a reply with no pending request: " +
                             abbreviate_bytes(input));
  }
  if (reply_count_ > previous_reply_count) schedule_next_burst();
}

void Client::on_closed() {
  if (!is_disconnected_) {
    simulation_.disconnects.push_back({id_, worker_->sidecar, simulation_.clock.now()});
  }
  disconnect();
}

void Client::disconnect() {
  if (std::exchange(is_disconnected_, true)) return;
  socket_->close_remote();
  if (role_ != Role::Mixed || simulation_.clock.now() >= kTrafficEnd) return;
  simulation_.add_client(role_, simulation_.clock.now() + simulation_.random.next_duration(300ms));
}

}  // namespace mcsidecar::sim
