// Stores a key under its alias if it could collide with the sidecar's derived keys, or if it is too
// long for base64; see derived_keys.h. Every route has this layer or a NamespaceRoute.
#pragma once

#include "patterns/pattern.h"
#include "proxy/protocol/derived_keys.h"

namespace mcsidecar {

class KeyAliasRoute final : public Pattern {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::KeyMapping, .handler_count = 0};

  using Pattern::Pattern;

  void submit(Call& call) override {
    needs_alias(call.key().bytes) ? submit_alias(call) : child().submit(call);
  }

  // For an aliased call, the child would compute the ordering from the original key's node.
  Ordering get_ordering(const Call& call) const override {
    return needs_alias(call.key().bytes) ? get_per_key_ordering(call) : child().get_ordering(call);
  }

  void describe(const HashedKey& key, RouteTrace& trace) const override {
    child().describe(HashedKey(apply_key_alias(key.bytes)), trace);
  }

 private:
  std::string format_summary() const override { return {}; }

  // Not inlined, so that submit() needs no stack frame.
  [[gnu::noinline]] void submit_alias(Call& call) {
    submit_rewritten(call, call.request(), HashedKey(apply_key_alias(call.key().bytes)));
  }
};

}  // namespace mcsidecar
