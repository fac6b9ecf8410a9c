#include "proxy/upstream/node_health.h"

#include "proxy/base/log.h"

namespace mcsidecar {

void NodeHealth::mark_down(const CloseReason& reason) {
  if (state_ == State::Retired) return;
  bool is_first_worker_down = false;
  if (std::exchange(state_, State::Down) == State::Up) {
    ++counters_.outage_count;
    down_since_ = worker_.wall_time;
    is_first_worker_down = shared_.down_worker_count++ == 0;
  }
  if (reason.cause == CloseCause::TlsError) ++counters_.tls_failures;

  // These two need an operator, so each distinct one is logged even if the node was down already.
  const bool is_security_error =
      reason.cause == CloseCause::TlsError || reason.cause == CloseCause::AuthenticationError;
  const uint64_t message_hash = hash_bytes(reason.message);
  if (is_security_error && shared_.last_security_error.exchange(message_hash) != message_hash) {
    log(LogLevel::Error, "node {} is down: {}", address_.text(), reason.message);
  } else if (is_first_worker_down && shared_.last_security_error == 0) {
    log(LogLevel::Warning, "node {} is down: {}", address_.text(), reason.message);
  }
}

void NodeHealth::mark_recovering() {
  if (state_ == State::Down) state_ = State::Recovering;
}

void NodeHealth::mark_up() {
  state_ = State::Up;
  consecutive_disconnect_count_ = 0;
  shared_.last_security_error = 0;
  if (--shared_.down_worker_count == 0) log(LogLevel::Info, "node {} is up", address_.text());
}

void NodeHealth::retire() {
  const State previous = std::exchange(state_, State::Retired);
  if (previous == State::Down || previous == State::Recovering) --shared_.down_worker_count;
}

bool NodeHealth::record_disconnect(Duration interval) {
  constexpr int kMaxConsecutiveDisconnects = 3;
  const bool is_consecutive = worker_.now - last_disconnect_time_ < interval;
  consecutive_disconnect_count_ = is_consecutive ? consecutive_disconnect_count_ + 1 : 1;
  last_disconnect_time_ = worker_.now;
  return consecutive_disconnect_count_ >= kMaxConsecutiveDisconnects;
}

}  // namespace mcsidecar
