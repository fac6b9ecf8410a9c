// `namespace`: invalidates a group of keys with one delete. A key is stored with its namespace's
// version in it, and the version is a random number in a separate item. Deleting that item
// invalidates the namespace. A reader that finds it missing adds a new one, so an evicted version
// never makes invalidated keys readable again.
//
// A delete invalidates the namespace if its key has `*` for every segment that does not identify
// the namespace. A key with too few segments is in no namespace, and is aliased if it needs that.
//
// A version is read from its primary, after the command that needs it has arrived. Commands from
// one socket read share a lookup, unless an invalidation or a flush comes between them.
#pragma once

#include <expected>

#include "patterns/namespace/namespace_key.h"
#include "patterns/pattern.h"
#include "proxy/protocol/derived_keys.h"
#include "routing/set_associative_cache.h"

namespace mcsidecar {

class NamespaceRoute final : public Pattern {
 public:
  static constexpr RouteTraits kTraits{.stage = Stage::KeyMapping, .handler_count = 0};

  // `is_cached_above` means that a higher layer caches replies and measures their age from the
  // submission of the call, so a call must not reuse a lookup that started earlier.
  NamespaceRoute(const RouteContext& context, Route& child, Backend& backend,
                 const NamespaceOptions& options, bool is_cached_above);

  void submit(Call& call) override;
  Ordering get_ordering(const Call& call) const override;
  void describe(const HashedKey& key, RouteTrace& trace) const override;

 private:
  using Version = SmallString<kVersionSize>;
  using VersionResult = std::expected<Version, Reply>;

  // A call that waits for another call's lookup.
  struct VersionWaiter : ListHook<VersionWaiter> {
    explicit VersionWaiter(WorkerContext& worker) : event(worker) {}
    AsyncEvent event;
    VersionResult result;
  };
  struct Lookup {
    Instant keep_until;
    uint64_t client_read_count = 0;
    uint32_t generation = 0;
    IntrusiveList<VersionWaiter>* waiters = nullptr;  // Null once the lookup has completed.
    Version version;
  };
  using LookupTable = SetAssociativeCache<Lookup, 4096>;

  std::string format_summary() const override;
  Task<> submit_versioned(Call& call, ParsedNamespaceKey parsed);
  Task<VersionResult> get_version(const ClientContext* client, const ParsedNamespaceKey& parsed);
  Task<VersionResult> fetch_or_create_version(const Key& name);
  Task<> invalidate_namespace(Call& call, ParsedNamespaceKey parsed);
  Task<Reply> delete_version(const ParsedNamespaceKey& parsed);

  NamespaceOptions options_;
  Duration lookup_ttl_;
  LookupTable& lookups_;
};

}  // namespace mcsidecar
