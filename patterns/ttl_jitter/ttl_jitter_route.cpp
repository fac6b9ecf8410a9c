#include "patterns/ttl_jitter/ttl_jitter_route.h"

#include "proxy/base/format.h"

namespace mcsidecar {

namespace {
constexpr int32_t kMinJitteredTtl = 60;
}

void TtlJitterRoute::submit(Call& call) {
  const int32_t ttl = call.request().ttl.value_or(0);
  if (ttl < kMinJitteredTtl || ttl > kMaxRelativeTtl || !applies_to(call.request())) {
    return child().submit(call);
  }
  ++counters().ttls_jittered;
  Request request = call.request();
  request.ttl = randomize_ttl(ttl);
  submit_rewritten(call, std::move(request), call.key());
}

bool TtlJitterRoute::applies_to(const Request& request) const {
  if (!request.stores_whole_value()) return false;
  if (request.cas) return options_.commands.cas;
  if (request.mode == StoreMode::Add) return options_.commands.add;
  return request.mode == StoreMode::Replace ? options_.commands.replace : options_.commands.set;
}

int32_t TtlJitterRoute::randomize_ttl(int32_t ttl) const {
  const bool shortens = options_.direction == JitterOptions::Direction::Shorten;
  const int64_t headroom = shortens ? ttl - 1 : kMaxRelativeTtl - ttl;
  const int64_t max_change =
      std::min({static_cast<int64_t>(ttl * options_.by), options_.max.count(), headroom});
  const auto change =
      static_cast<int32_t>(worker().next_random() % static_cast<uint64_t>(max_change + 1));
  return shortens ? ttl - change : ttl + change;
}

std::string TtlJitterRoute::format_summary() const {
  return format_string(
      "ttl_jitter ({} by up to {:g}%, at most {}s)",
      options_.direction == JitterOptions::Direction::Shorten ? "shorten" : "extend",
      options_.by * 100, options_.max.count());
}

}  // namespace mcsidecar
