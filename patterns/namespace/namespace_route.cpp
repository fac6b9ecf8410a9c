#include "patterns/namespace/namespace_route.h"

#include "proxy/base/format.h"

namespace mcsidecar {

namespace {

constexpr SendOptions kVersionOptions{.primary_only = true};

Key make_version_key(const Key& name) {
  return make_derived_key(name, KeyKind::Namespace);
}

bool is_invalidation(const Request& request, const std::optional<ParsedNamespaceKey>& parsed) {
  return request.op == Op::Delete && parsed && parsed->is_wildcard;
}

}  // namespace

NamespaceRoute::NamespaceRoute(const RouteContext& context, Route& child, Backend& backend,
                               const NamespaceOptions& options, bool is_cached_above)
    : Pattern(context, child, backend),
      options_(options),
      lookup_ttl_(is_cached_above ? 0s : 1s),
      lookups_(worker().shared_tables.get_or_create<LookupTable>()) {}

Ordering NamespaceRoute::get_ordering(const Call& call) const {
  const bool is_barrier =
      call.request().op == Op::Delete &&
      is_invalidation(call.request(), parse_namespace_key(options_, call.key().bytes));
  return is_barrier ? Ordering::Barrier : get_per_key_ordering(call);
}

void NamespaceRoute::submit(Call& call) {
  const std::string_view key = call.key().bytes;
  if (const auto parsed = parse_namespace_key(options_, key)) {
    (is_invalidation(call.request(), parsed) ? invalidate_namespace(call, *parsed)
                                             : submit_versioned(call, *parsed))
        .spawn();
  } else if (needs_alias(key)) {
    submit_rewritten(call, call.request(), HashedKey(apply_key_alias(key)));
  } else {
    child().submit(call);
  }
}

Task<> NamespaceRoute::submit_versioned(Call& call, ParsedNamespaceKey parsed) {
  VersionResult version = co_await get_version(call.client, parsed);
  if (version) {
    co_return submit_rewritten(call, call.request(),
                               HashedKey(make_versioned_key(call.key().bytes, *version)));
  }
  // The old value cannot be located, and must not be readable once the version is available again.
  if (call.request().overwrites()) co_await delete_version(parsed);
  worker().complete(call, std::move(version.error()));
}

auto NamespaceRoute::get_version(const ClientContext* client, const ParsedNamespaceKey& parsed)
    -> Task<VersionResult> {
  if (client == nullptr) co_return co_await fetch_or_create_version(parsed.name);
  const StateKey state_key = make_state_key(combine_hashes(hash_bytes(parsed.name), client->id));
  const uint32_t generation = generations().get_generation(parsed.get_group_hash());
  Lookup* lookup = lookups_.find(state_key);
  if (lookup != nullptr && lookup->client_read_count == client->read_count &&
      lookup->generation == generation && worker().now <= lookup->keep_until) {
    if (lookup->waiters == nullptr) co_return lookup->version;
    VersionWaiter waiter(worker());
    lookup->waiters->push_back(waiter);
    co_await waiter.event.wait();
    co_return std::move(waiter.result);
  }

  IntrusiveList<VersionWaiter> waiters;
  lookups_.find_or_insert(state_key) = {worker().now + lookup_ttl_, client->read_count, generation,
                                        &waiters};
  VersionResult result = co_await fetch_or_create_version(parsed.name);
  if (lookup = lookups_.find(state_key); lookup != nullptr && lookup->waiters == &waiters) {
    if (result) {
      lookup->waiters = nullptr;
      lookup->version = *result;
    } else {
      lookups_.erase(*lookup);
    }
  }
  while (VersionWaiter* waiter = waiters.take_front()) {
    waiter->result = result;
    waiter->event.notify();
  }
  co_return result;
}

auto NamespaceRoute::fetch_or_create_version(const Key& name) -> Task<VersionResult> {
  InternalCall get(make_get_request(kValue), make_version_key(name), kVersionOptions);
  co_await submit_async(backend(), get);

  Version version;
  if (get.reply().is_miss()) {
    SharedBuffer digits(worker().memory, kVersionSize);
    write_text(digits.data(), Hex{worker().next_random()});
    version = digits.view();
    InternalCall add({.op = Op::Store, .mode = StoreMode::Add, .value = std::move(digits)},
                     get.key(), kVersionOptions);
    co_await submit_async(backend(), add);
    if (add.reply().is_error()) co_return std::unexpected(add.reply());
    if (add.reply().status != Status::NotStored) co_return version;
    // Another client added a version first. If that one is missing too, the namespace was
    // invalidated during this command, and the unused `version` is equivalent to the invalidated
    // one.
    get.reset();
    co_await submit_async(backend(), get);
  }
  if (get.reply().is_error()) co_return std::unexpected(get.reply());
  if (get.reply().ok()) version = get.reply().value.view().substr(0, kVersionSize);
  co_return version;
}

Task<> NamespaceRoute::invalidate_namespace(Call& call, ParsedNamespaceKey parsed) {
  const Request& request = call.request();
  if (request.cas || request.invalidate || request.drop_value) {
    constexpr std::string_view kError = "CLIENT_ERROR a namespace takes only a plain delete";
    co_return worker().complete(call, Reply::make_error(worker().memory, kError));
  }
  Reply reply = co_await delete_version(parsed);
  worker().complete(call, std::move(reply));
}

Task<Reply> NamespaceRoute::delete_version(const ParsedNamespaceKey& parsed) {
  InternalCall erase(make_delete_request(), make_version_key(parsed.name), kVersionOptions);
  generations().invalidate(parsed.get_group_hash());
  co_await submit_async(backend(), erase);
  generations().invalidate(parsed.get_group_hash());
  ++counters().namespaces_invalidated;
  co_return erase.reply().is_miss() ? Reply{} : erase.reply();
}

void NamespaceRoute::describe(const HashedKey& key, RouteTrace& trace) const {
  const auto parsed = parse_namespace_key(options_, key.bytes);
  if (!parsed) {
    trace.patterns.push_back(format_summary() + "; this key has too few to be in one)");
    return child().describe(HashedKey(apply_key_alias(key.bytes)), trace);
  }
  RouteTrace version_trace;
  backend().describe(HashedKey(make_version_key(parsed->name)), version_trace);
  const RouteTrace::Replica& version = version_trace.replicas.front();
  trace.patterns.push_back(
      format_string("{}; version {} on node {})", format_summary(), version.key, version.node));
  child().describe(HashedKey(make_versioned_key(key.bytes, "<version>")), trace);
  for (RouteTrace::Replica& replica : trace.replicas) replica.node = "(depends on the version)";
}

// describe() adds the closing parenthesis.
std::string NamespaceRoute::format_summary() const {
  std::string text = "namespace (segments";
  for (unsigned segment = 0; segment < NamespaceOptions::kMaxSegment; ++segment) {
    if ((options_.segments >> segment & 1) != 0) text += format_string(" {}", segment + 1);
  }
  return text;
}

}  // namespace mcsidecar
