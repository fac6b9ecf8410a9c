#include "proxy/downstream/memory_reclaimer.h"

#include "proxy/base/log.h"

namespace mcsidecar {

namespace {

constexpr Duration kBlockedCheckInterval = 20ms;
constexpr Duration kPressureCheckInterval = 200ms;
constexpr Duration kTrimInterval = 1s;
// Less cached memory than this does not justify a wake-up.
constexpr size_t kMinTrimBytes = size_t{2} << 20;
constexpr Duration kStallTimeout = 1s;

}  // namespace

void MemoryReclaimer::schedule_check() {
  const MemoryPool& memory = worker_.memory;
  Duration interval = kTrimInterval;
  if (scheduler_.is_blocked()) {
    interval = kBlockedCheckInterval;
  } else if (scheduler_.has_waiters() || memory.is_above_high_watermark()) {
    interval = kPressureCheckInterval;
  } else if (memory.cached() <= kMinTrimBytes) {
    return;
  }
  const Instant due = worker_.now + interval;
  if (!timer_.is_armed() || due < timer_.due()) worker_.timers.arm(timer_, due);
}

void MemoryReclaimer::check_memory() {
  if (worker_.now - last_trim_time_ >= kTrimInterval) {
    last_trim_time_ = worker_.now;
    worker_.memory.trim();
  }
  if (!scheduler_.has_waiters() && !worker_.memory.is_above_high_watermark()) return;
  if (scheduler_.is_blocked() || worker_.memory.is_above_high_watermark()) evict_replies();
  close_stalled_clients();
}

// A blocked value may need up to half of the limit and more for decoding, so then everything
// counts.
size_t MemoryReclaimer::get_excess_bytes() const {
  const size_t used = worker_.memory.used();
  const size_t half_limit = worker_.memory.limit() / 2;
  if (used > half_limit) return used - half_limit;
  return scheduler_.is_blocked() ? used : 0;
}

void MemoryReclaimer::evict_replies() {
  for (Session& session : sessions_) {
    if (get_excess_bytes() == 0) return;
    session.evict_replies();
  }
}

void MemoryReclaimer::close_stalled_clients() {
  const size_t excess_bytes = get_excess_bytes();
  if (excess_bytes == 0) return;
  std::vector<std::pair<size_t, Session*>> stalled;
  for (Session& session : sessions_) {
    const size_t bytes = session.get_stalled_bytes(worker_.now - kStallTimeout);
    if (bytes > 0) stalled.emplace_back(bytes, &session);
  }
  std::ranges::sort(stalled, std::greater(), &decltype(stalled)::value_type::first);
  size_t freed_bytes = 0;
  size_t closed_count = 0;
  for (; freed_bytes < excess_bytes && closed_count < stalled.size(); ++closed_count) {
    freed_bytes += stalled[closed_count].first;
    stalled[closed_count].second->abort();
  }
  if (closed_count == 0) return;
  context_.counters[ClientStat::ShedConnections] += closed_count;
  log(LogLevel::Warning, "near memory_limit: closed {} stuck client connections holding {} bytes",
      closed_count, freed_bytes);
}

}  // namespace mcsidecar
