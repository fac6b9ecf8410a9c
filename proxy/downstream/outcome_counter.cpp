#include "proxy/downstream/outcome_counter.h"

namespace mcsidecar {

void OutcomeCounter::commit() {
  const uint64_t count = std::exchange(count_, 0);
  const Duration latency = std::exchange(completion_time_, {}) - start_time_;
  if (count == 0) return;
  const Request& request = outcome_.command->request;
  // Commands that the sidecar answers itself are not requests.
  if (request.op == Op::None || (request.has_key() && outcome_.route == nullptr)) return;

  const Status status = outcome_.status;
  const bool is_error = Reply{.status = status}.is_error();
  const auto count_hit_or_miss = [&](ClientStat hits, ClientStat misses) {
    if (status == Status::Ok) counters_[hits] += count;
    if (status == Status::Miss) counters_[misses] += count;
  };
  using enum ClientStat;
  counters_[Requests] += count;
  if (is_error) counters_[Errors] += count;
  switch (request.op) {
    case Op::Get:
    case Op::Touch:
      counters_[request.ttl ? Touches : Gets] += count;
      request.ttl ? count_hit_or_miss(TouchHits, TouchMisses)
                  : count_hit_or_miss(GetHits, GetMisses);
      break;
    case Op::Store:
      counters_[Sets] += count;
      if (request.cas) count_hit_or_miss(CasHits, CasMisses);
      if (request.cas && status == Status::Exists) counters_[CasBadValue] += count;
      break;
    case Op::Delete: count_hit_or_miss(DeleteHits, DeleteMisses); break;
    case Op::Increment: count_hit_or_miss(IncrHits, IncrMisses); break;
    case Op::Decrement: count_hit_or_miss(DecrHits, DecrMisses); break;
    case Op::Flush: counters_[Flushes] += count; break;
    default: break;
  }

  if (outcome_.route == nullptr) return;
  RouteCounters& route = *outcome_.route->counters;
  route.nanoseconds += latency.count() * count;
  outcome_.route->pool_latency->record(latency, count);
  if (is_error) {
    route.errors += count;
  } else if (request.is_read()) {
    (status == Status::Ok ? route.hits : route.misses) += count;
  } else {
    route.writes += count;
  }
}

}  // namespace mcsidecar
