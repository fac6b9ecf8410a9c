// The base class of the patterns: a route that works on keys and values, above a Backend.
//
// A pattern never has to order one connection's commands itself. It declares what it needs through
// get_ordering(), and the connection's pipeline enforces that.
#pragma once

#include "routing/awaitables.h"
#include "routing/backend.h"
#include "routing/route_context.h"

namespace mcsidecar {

class Pattern : public Route {
 public:
  Pattern(const RouteContext& context, Route& child, Backend& backend)
      : context_(context), worker_(context.scope.worker), child_(child), backend_(backend) {}

  // Override it if the pattern delays any write.
  Ordering get_ordering(const Call& call) const override { return child_.get_ordering(call); }

  void describe(const HashedKey& key, RouteTrace& trace) const override {
    if (std::string text = format_summary(); !text.empty()) trace.patterns.push_back(text);
    child_.describe(key, trace);
  }

  AsyncScope& scope() const { return context_.scope; }

 protected:
  // The pattern's settings as `explain` prints them, or an empty string to omit it.
  virtual std::string format_summary() const = 0;

  // For get_ordering(), in a pattern whose writes take several round trips.
  Ordering get_per_key_ordering(const Call& call) const {
    return std::max(Ordering::PerKey, child_.get_ordering(call));
  }

  // Submits `request` and `key` to the child in place of `call`, before this function returns, and
  // completes `call` with the reply.
  void submit_rewritten(Call& call, Request request, const HashedKey& key) {
    run_rewritten(call, std::move(request), key).spawn();
  }

  WorkerContext& worker() const { return worker_; }
  Route& child() const { return child_; }
  Backend& backend() const { return backend_; }
  RouteCounters& counters() const { return context_.counters; }
  GenerationTable& generations() const { return context_.generations; }
  StateKey make_state_key(uint64_t hash) const { return context_.id.make_key(hash); }

 private:
  // The bytes of `key` are copied before the first suspension.
  Task<> run_rewritten(Call& call, Request request, HashedKey key) {
    InternalCall rewritten(std::move(request), key, call);
    co_await submit_async(child_, rewritten);
    worker_.complete(call, std::move(rewritten.mutable_reply()));
  }

  RouteContext context_;
  WorkerContext& worker_;
  Route& child_;
  Backend& backend_;
};

}  // namespace mcsidecar
