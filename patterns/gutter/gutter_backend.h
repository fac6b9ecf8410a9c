// `gutter`: a fallback backend for keys whose nodes are all down, to protect the database.
//
// Only get, set and delete use it, so a lock or a counter never exists in two pools. An item is
// stored under a derived key for at most `gutter_ttl`. Its value is prefixed with the Unix time of
// the write in milliseconds, as 8 big-endian bytes; an item older than the outage reads as a miss.
#pragma once

#include "routing/backend.h"
#include "routing/pool_options.h"
#include "routing/route_context.h"

namespace mcsidecar {

class GutterBackend final : public BackendDecorator {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::Fallback};

  // `options` are those of the pool that `gutter` protects, and must outlive this object.
  GutterBackend(const RouteContext& context, Backend& child, Backend& gutter,
                const PoolOptions& options)
      : BackendDecorator(context.scope, child),
        counters_(context.counters),
        gutter_(gutter),
        options_(options) {}

  void submit(Call& call) override;
  void describe(const HashedKey& key, RouteTrace& trace) const override;

 private:
  Task<> read(Call& call, WallTime outage_start);
  Task<> write(Call& call);
  Request make_gutter_store(const Request& request) const;

  RouteCounters& counters_;
  Backend& gutter_;
  const PoolOptions& options_;
};

}  // namespace mcsidecar
