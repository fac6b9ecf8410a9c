// `ttl_jitter`: randomizes TTLs, so that keys written together do not expire together. It changes
// only relative TTLs of at least 60 s, and never to 0 or to more than 30 days, which memcached
// would read as "no expiry" or as a Unix time.
#pragma once

#include "patterns/options.h"
#include "patterns/pattern.h"

namespace mcsidecar {

class TtlJitterRoute final : public Pattern {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::TtlAdjustment, .handler_count = 0};

  TtlJitterRoute(const RouteContext& context, Route& child, Backend& backend,
                 const JitterOptions& options)
      : Pattern(context, child, backend), options_(options) {}

  void submit(Call& call) override;

 private:
  std::string format_summary() const override;
  bool applies_to(const Request& request) const;
  int32_t randomize_ttl(int32_t ttl) const;

  JitterOptions options_;
};

}  // namespace mcsidecar
