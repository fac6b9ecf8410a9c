#include "patterns/stampede/revalidation_route.h"

#include "proxy/base/format.h"
#include "proxy/protocol/derived_keys.h"
#include "routing/lease.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

// Another loader is elected after this time, or after twice the refill estimate if that is longer.
constexpr Duration kMinRefillTimeout = 4s;
constexpr Duration kElectionInterval = 500ms;
// A store this long after a miss does not count as its refill.
constexpr Duration kMaxRefillDuration = 30s;
// The refill estimate decays with time, not with each sample, so fast refills do not erase it.
constexpr Duration kRefillDecayInterval = 5min;

Key make_refresh_lease_key(const HashedKey& key, uint64_t cas) {
  std::array<char, 48> name{};
  const char* end = write_text(name.data(), key.hash, ':', cas);
  return make_derived_key({name.data(), end}, KeyKind::Lease, 'r');
}

}  // namespace

RevalidationRoute::RevalidationRoute(const RouteContext& context, Route& child, Backend& backend,
                                     const StampedeOptions& options)
    : Pattern(context, child, backend),
      key_states_(worker().shared_tables.get_or_create<KeyStateTable>()),
      refill_estimate_(context.state.get_or_create<RefillEstimate>()),
      stale_seconds_(options.serve_stale.count()),
      refreshes_early_(options.refresh_early) {}

std::string RevalidationRoute::format_summary() const {
  if (stale_seconds_ == 0) return "refresh_early";
  return format_string("serve_stale ({}s){}", stale_seconds_,
                       refreshes_early_ ? ", refresh_early" : "");
}

void RevalidationRoute::submit(Call& call) {
  if (call.request().op != Op::Get) return write(call).spawn();
  call.options.extra_fields |= kTtl | kCas;
  call.push_handler(*this);
  child().submit(call);
}

void RevalidationRoute::on_complete(Call& call) {
  // A client that reads only metadata would not refill the key.
  const bool may_refill = call.request().requests(kValue);
  if (may_refill && call.reply().is_miss()) {
    KeyState& state = get_key_state(call.key());
    if (state.miss_time == kNever || state.miss_time < worker().now - kMaxRefillDuration) {
      state.miss_time = worker().now;
    }
  }
  if (subtract_stale_period(call) && may_refill) {
    if (is_election_due(call)) return elect_loader(call).spawn();
    if (call.reply().ttl == 0) ++counters().stale_hits;
  }
  call.invoke_next_handler();
}

// Converts the reply's TTL to the client's, which is 0 for a stale item. Returns false if the reply
// has no TTL that indicates the item's age.
bool RevalidationRoute::subtract_stale_period(Call& call) const {
  const Reply& reply = call.reply();
  if (!reply.ok() || (reply.present_fields & kTtl) == 0 || reply.ttl == kNoExpiry ||
      reply.is_ttl_capped) {
    return false;
  }
  call.mutable_reply().ttl = std::max<int64_t>(reply.ttl - stale_seconds_, 0);
  return true;
}

bool RevalidationRoute::is_election_due(const Call& read) {
  const Reply& reply = read.reply();
  const Instant now = worker().now;
  if (reply.ttl > compute_lead_seconds(read.key())) return false;
  KeyState& state = get_key_state(read.key());
  const Duration time_since_read = now - std::exchange(state.last_expiring_read_time, now);
  const std::optional<uint64_t> previous_cas = std::exchange(state.expiring_cas, reply.cas);
  if (previous_cas != reply.cas) {
    // Another sidecar stored this value after the previous read. Without its lifetime, a value
    // whose TTL is shorter than the lead time would be refreshed again after every store.
    if (previous_cas) {
      state.lifetime_seconds =
          reply.ttl + std::chrono::ceil<std::chrono::seconds>(time_since_read).count();
    }
    state.next_election_time = {};
    if (reply.ttl > 0) return false;  // An early refresh needs a second read.
  }
  if (now < state.next_election_time) return false;
  state.next_election_time = now + kElectionInterval;
  return true;
}

Task<> RevalidationRoute::elect_loader(Call& read) {
  const Duration refill_timeout = std::max(kMinRefillTimeout, refill_estimate_.duration * 2);
  Lease lease(make_refresh_lease_key(read.key(), read.reply().cas), refill_timeout);
  co_await submit_async(backend().get_metadata_node(read.key()), lease.prepare_acquire());
  if (lease.is_held_elsewhere()) {
    if (read.reply().ttl == 0) ++counters().stale_hits;
    co_return worker().complete(read);
  }
  if (read.reply().ttl > 0) ++counters().early_refreshes;
  KeyState& state = get_key_state(read.key());
  state.miss_time = worker().now;
  state.next_election_time = worker().now + refill_timeout;
  worker().complete(read, Status::Miss);
}

Task<> RevalidationRoute::write(Call& call) {
  Request request = call.request();
  if (request.stores_whole_value()) record_store(call);
  for (std::optional<int32_t>* ttl : {&request.ttl, &request.create_ttl, &request.recache_ttl}) {
    const int64_t seconds = get_remaining_seconds(ttl->value_or(0), worker().unix_time());
    if (stale_seconds_ > 0 && seconds > 0) {
      *ttl = make_ttl(seconds + stale_seconds_, worker().unix_time());
    }
  }
  const bool is_add = request.op == Op::Store && request.mode == StoreMode::Add;
  if (stale_seconds_ > 0 && !is_add && !request.overwrites() && !request.cas) {
    const Reply item = co_await inspect_item(call.key());
    if (is_stale(item)) co_await delete_item(call.key(), item.cas);
  }

  InternalCall extended(std::move(request), call.key(), call);
  co_await submit_async(child(), extended);
  call.set_reply(std::move(extended.mutable_reply()));
  if (is_add && call.reply().status == Status::NotStored) {
    Reply reply = co_await add_over_stale_item(extended);
    call.set_reply(std::move(reply));
  }
  subtract_stale_period(call);
  worker().complete(call);
}

// An add must be able to refill a key that is stale or has a refresh lease. The CAS comparison
// lets only one add succeed.
Task<Reply> RevalidationRoute::add_over_stale_item(const Call& add) {
  const Reply item = co_await inspect_item(add.key());
  bool is_replaceable = item.is_miss() || is_stale(item);
  if (!is_replaceable && refreshes_early_ && item.ok() && item.ttl != kNoExpiry) {
    InternalCall get_lease(make_get_request(0), make_refresh_lease_key(add.key(), item.cas));
    co_await submit_async(backend().get_metadata_node(add.key()), get_lease);
    is_replaceable = get_lease.reply().ok();
  }
  if (!is_replaceable) co_return Reply{.status = Status::NotStored};

  Request request = add.request();
  if (item.cas != 0) {
    request.mode = StoreMode::Replace;
    request.cas = item.cas;
  } else if (item.ok()) {
    co_await delete_item(add.key(), 0);  // The node has CAS disabled.
  }
  InternalCall retry(std::move(request), add.key(), add);
  co_await submit_async(child(), retry);
  Reply& reply = retry.mutable_reply();
  if (reply.is_precondition_failure()) reply.status = Status::NotStored;
  co_return std::move(reply);
}

Task<Reply> RevalidationRoute::inspect_item(const HashedKey& key) {
  InternalCall get(make_get_request(kTtl | kCas), key, kInspectPrimary);
  co_await submit_async(child(), get);
  co_return get.reply();
}

Task<> RevalidationRoute::delete_item(const HashedKey& key, uint64_t cas) {
  InternalCall erase(make_delete_request(cas), key);
  co_await submit_async(child(), erase);
}

void RevalidationRoute::record_store(const Call& store) {
  KeyState& state = get_key_state(store.key());
  const Instant miss_time = std::exchange(state.miss_time, kNever);
  if (miss_time != kNever) record_refill(worker().now - miss_time);
  state.lifetime_seconds =
      get_remaining_seconds(store.request().ttl.value_or(0), worker().unix_time());
  state.expiring_cas.reset();
}

void RevalidationRoute::record_refill(Duration duration) {
  Duration& estimate = refill_estimate_.duration;
  const bool may_decay = worker().now - refill_estimate_.update_time >= kRefillDecayInterval;
  if (duration >= kMaxRefillDuration || (duration < estimate && !may_decay)) return;
  estimate = std::max(duration, estimate - estimate / 4);
  refill_estimate_.update_time = worker().now;
}

// `item` has the TTL that the node reported.
bool RevalidationRoute::is_stale(const Reply& item) const {
  return item.ok() && item.ttl != kNoExpiry && item.ttl <= stale_seconds_;
}

// At most half of the item's lifetime.
int64_t RevalidationRoute::compute_lead_seconds(const HashedKey& key) const {
  if (!refreshes_early_) return 0;
  const Duration lead = refill_estimate_.duration * 3 / 2 + 100ms;
  const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(lead).count();
  const KeyState* state = key_states_.find(make_state_key(key.hash));
  if (state == nullptr || state->lifetime_seconds < 0) return seconds;
  return std::min(seconds, state->lifetime_seconds / 2);
}

RevalidationRoute::KeyState& RevalidationRoute::get_key_state(const HashedKey& key) {
  KeyState& state = key_states_.find_or_insert(make_state_key(key.hash));
  state.keep_until = worker().now;
  return state;
}

}  // namespace mcsidecar
