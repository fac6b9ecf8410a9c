#include "proxy/downstream/session.h"

namespace mcsidecar {

Session::Session(EngineContext& context, MemoryScheduler& scheduler, Callbacks& callbacks,
                 Transport& transport, uint64_t client_id)
    : context_(context),
      callbacks_(callbacks),
      transport_(&transport),
      writer_(context, *this, transport),
      pipeline_(context, scheduler, *this, writer_, client_id),
      reader_(context, scheduler, *this, pipeline_, writer_) {}

std::span<char> Session::get_read_space() {
  if (!reader_.needs_input() || input_state_ == InputState::Ended) return {};
  const std::span<char> space = reader_.prepare_read();
  if (space.empty()) abort();
  return space;
}

void Session::on_read(size_t bytes) {
  reader_.commit_read(bytes);
  reader_.read_batch();
  pipeline_.submit_entries();
  if (input_state_ == InputState::Draining) schedule_flush();
}

void Session::on_end(CloseCause cause, std::string_view /*message*/) {
  if (cause != CloseCause::EndOfStream) writer_.fail();
  input_state_ = InputState::Ended;
  schedule_flush();
}

void Session::drain() {
  if (input_state_ == InputState::Open) input_state_ = InputState::Draining;
  schedule_flush();
}

void Session::abort() {
  input_state_ = InputState::Ended;
  reader_.close();
  pipeline_.cancel_wait();
  writer_.fail();
  close_transport();
}

void Session::on_routes_changed() {
  if (!pipeline_.empty()) schedule_flush();
}

size_t Session::get_stalled_bytes(Instant time) const {
  const bool is_stalled = reader_.stall_detector().is_stalled_since(time) ||
                          writer_.stall_detector().is_stalled_since(time);
  if (!is_stalled) return 0;
  return reader_.buffered_bytes() + pipeline_.buffered_bytes() + writer_.buffered_bytes();
}

void Session::flush() {
  pipeline_.encode_replies();
  writer_.write();
  pipeline_.submit_entries();
  if (!reader_.needs_input()) {
    reader_.read_batch();
    pipeline_.submit_entries();
    if (reader_.needs_input() && input_state_ != InputState::Ended) transport_->resume_reading();
  }

  if (input_state_ == InputState::Draining && reader_.needs_input() &&
      !reader_.has_partial_command() && !transport_->has_unread_bytes()) {
    input_state_ = InputState::Ended;
  }
  const bool has_read_everything =
      reader_.is_closed() || (input_state_ == InputState::Ended && reader_.needs_input());
  if (has_read_everything && pipeline_.empty() && writer_.buffered_bytes() == 0) {
    close_transport();
    callbacks_.on_session_finished(*this);
  }
}

void Session::close_transport() {
  if (transport_ == nullptr) return;
  std::exchange(transport_, nullptr)->close();
  --context_.shared.connections;
}

}  // namespace mcsidecar
