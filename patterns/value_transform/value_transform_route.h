// `compress`, `split` and `encrypt`. Every route has this layer, because any route may read an
// envelope that another wrote. It passes plain values through, and gives the rest to ValueStore and
// Concatenator.
//
// With `split`, the chunks of a replaced or deleted value expire within seconds. Counters are too
// short to be compressed; with `encrypt`, incr and decr are rejected.
#pragma once

#include "patterns/pattern.h"
#include "patterns/value_transform/concatenator.h"

namespace mcsidecar {

class ValueTransformRoute final : public Pattern, private CompletionHandler {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::ValueEncoding};

  // `options` must outlive it.
  ValueTransformRoute(const RouteContext& context, Route& child, Backend& backend,
                      const ValueOptions& options);

  void submit(Call& call) override;
  Ordering get_ordering(const Call& call) const override;

 private:
  std::string format_summary() const override;
  void on_complete(Call& call) override;

  void start_task(Task<> (ValueTransformRoute::*task)(Call&), Call& call);
  void submit_write(Call& call);
  Task<> read_and_decode(Call& call);
  Task<> decode_and_complete(Call& call);
  Task<> write_and_expire_chunks(Call& call);

  const ValueOptions& options_;
  ValueStore values_;
  Concatenator concatenator_;
};

}  // namespace mcsidecar
