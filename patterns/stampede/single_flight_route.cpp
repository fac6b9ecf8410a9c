#include "patterns/stampede/single_flight_route.h"

#include "proxy/base/format.h"
#include "proxy/protocol/derived_keys.h"
#include "routing/lease.h"

namespace mcsidecar {

namespace {

constexpr Duration kFillPollInterval = 4ms;
// A sidecar releases the lease when its loader times out, so the others retry it.
constexpr unsigned kPollsPerLeaseAttempt = 4;
// While a key stays missing under constant reads, waiting is retried at this interval.
constexpr Duration kWaitRetryInterval = 5s;
// Protects hot and contended keys from eviction by a stream of unique misses.
constexpr Duration kPriorityRetention = 1s;

// All sidecars must sample the same keys, or they would never contend for a lease.
bool is_sampled(uint64_t key_hash, int64_t unix_time) {
  constexpr uint64_t kSamplingPeriod = 32;
  return ((key_hash >> 48) + static_cast<uint64_t>(unix_time / 60)) % kSamplingPeriod == 0;
}

}  // namespace

SingleFlightRoute::SingleFlightRoute(const RouteContext& context, Route& child, Backend& backend,
                                     const StampedeOptions& options)
    : Pattern(context, child, backend),
      tables_(worker().shared_tables.get_or_create<Tables>()),
      route_id_(context.id),
      max_wait_(options.max_wait) {}

std::string SingleFlightRoute::format_summary() const {
  return format_string("stampede (max_wait {}ms)", max_wait_ / 1ms);
}

void SingleFlightRoute::submit(Call& call) {
  const Request& request = call.request();
  const bool is_read = request.op == Op::Get && !call.options.primary_only;
  if (is_read || request.op == Op::Store || request.is_arithmetic()) call.push_handler(*this);
  child().submit(call);
}

void SingleFlightRoute::on_complete(Call& call) {
  const bool is_hit = call.request().op == Op::Get && call.reply().ok();
  if (is_hit) record_hit(call);
  // Most calls are hits on keys that are not being filled.
  if (is_hit && tables_.misses.find(make_state_key(call.key().hash)) == nullptr) {
    return call.invoke_next_handler();
  }
  handle_fill_or_miss(call);
}

[[gnu::noinline]] void SingleFlightRoute::handle_fill_or_miss(Call& call) {
  const Request& request = call.request();
  const Reply& reply = call.reply();
  // An add that finds the key present was a load too.
  if (reply.ok() || (request.mode == StoreMode::Add && !reply.is_error())) {
    record_fill(call.key(), request.op != Op::Get);
  } else if (request.op == Op::Get && reply.is_miss() && call.client != nullptr &&
             call.client->may_wait) {
    if (handle_miss(call)) return;
  }
  call.invoke_next_handler();
}

// The filter uses the client's key, so a key stays hot when its namespace is invalidated.
inline void SingleFlightRoute::record_hit(const Call& call) {
  tables_.recent_hits.insert(make_state_key(call.client_key_hash), worker().now);
}

void SingleFlightRoute::record_fill(const HashedKey& key, bool is_local_store) {
  using Phase = MissState::Phase;
  MissState* found = tables_.misses.find(make_state_key(key.hash));
  if (found == nullptr) return;
  MissState& miss = *found;
  expire_if_due(miss);
  if (miss.queue != nullptr) miss.queue->event().notify();

  // Two loads show that waiting would have helped. Two misses do not, since the app may read twice.
  // A duplicate load starts before the first one ends, so a much later store is a rewrite.
  const bool is_in_time =
      miss.phase == Phase::Pending ||
      (miss.phase == Phase::Filled && worker().now < miss.first_miss_time + max_wait_ * 2);
  const bool is_duplicate_load =
      is_local_store && (miss.phase == Phase::Filled || miss.is_leased_elsewhere);
  const bool is_monitored = is_in_time && miss.is_contended && !miss.is_wait_enabled;
  if (is_monitored && is_duplicate_load) get_policy(miss.family).record_duplicate_load();
  if (is_monitored && !is_duplicate_load) {
    miss.phase = Phase::Filled;
  } else if (miss.queue != nullptr) {
    miss.phase = Phase::Closed;
  } else {
    tables_.misses.erase(miss);
  }
}

bool SingleFlightRoute::handle_miss(Call& call) {
  const Instant now = worker().now;
  MissState* miss = tables_.misses.find(make_state_key(call.key().hash));
  if (miss == nullptr) return handle_first_miss(call);

  expire_if_due(*miss);
  const Instant previous_miss_time = std::exchange(miss->last_miss_time, now);
  if (miss->phase == MissState::Phase::TimedOut && now - previous_miss_time < max_wait_ &&
      now - miss->first_miss_time < kWaitRetryInterval) {
    return false;
  }
  if (miss->phase != MissState::Phase::Pending) return handle_first_miss(call);
  if (call.client->id == miss->loader_id) return false;

  record_contention(*miss);
  if (!miss->is_wait_enabled || worker().memory.is_above_high_watermark()) return false;
  if (miss->queue == nullptr) {
    poll_until_filled(*miss, call, LeaseMode::None).spawn();
    return true;
  }
  if (miss->queue->key() != call.key().bytes || miss->queue->has_timed_out()) return false;
  miss->queue->add_reader(call);
  return true;
}

bool SingleFlightRoute::handle_first_miss(Call& call) {
  const Instant now = worker().now;
  const StateKey hit_filter_key = make_state_key(call.client_key_hash);
  const bool is_hot = tables_.recent_hits.contains(hit_filter_key, now);
  MissState& miss = tables_.misses.find_or_insert(make_state_key(call.key().hash));
  miss = {.keep_until = is_hot ? now + kPriorityRetention : now,
          .first_miss_time = now,
          .last_miss_time = now,
          .hit_filter_key = hit_filter_key,
          .family = tables_.families.classify_key(route_id_, call.key().bytes, is_hot, now),
          .loader_id = call.client->id,
          .phase = MissState::Phase::Pending};
  miss.is_wait_enabled = get_policy(miss.family).is_wait_enabled();
  if (worker().memory.is_above_high_watermark()) return false;

  if (miss.is_wait_enabled && (is_hot || get_policy(miss.family).try_consume_lease())) {
    miss.loader_id = 0;
    poll_until_filled(miss, call, LeaseMode::Acquire).spawn();
    return true;
  }
  if (is_hot || is_sampled(call.key().hash, worker().unix_time())) {
    poll_until_filled(miss, call, LeaseMode::Sample).spawn();
  }
  return false;
}

// `miss` and `first_reader` are valid only until the first suspension.
Task<> SingleFlightRoute::poll_until_filled(MissState& miss, Call& first_reader,
                                            LeaseMode lease_mode) {
  InternalCall poll(make_get_request(0), first_reader.key());
  poll.client_key_hash = first_reader.client_key_hash;
  const StateKey state_key = make_state_key(poll.key().hash);
  const StateKey family = miss.family;
  Lease lease(make_derived_key(poll.key().bytes, KeyKind::Lease), max_wait_);
  CallSink& lease_node = backend().get_metadata_node(poll.key());
  MissWaitQueue queue(worker(), counters(), poll.key().bytes, miss.first_miss_time + max_wait_);
  miss.queue = &queue;
  if (lease_mode != LeaseMode::Sample) queue.add_reader(first_reader);

  bool owns_lease = false;
  bool has_served_reader = false;
  for (unsigned round = 0; !queue.has_timed_out(); ++round) {
    const bool tries_lease = lease_mode != LeaseMode::None && round % kPollsPerLeaseAttempt == 0;
    // The poll follows the lease request, in case the previous owner has just stored the key.
    const bool polls = queue.has_readers();
    WaitGroup group;
    if (tries_lease) group.submit(lease_node, lease.prepare_acquire());
    poll.reset();
    poll.options = {.extra_fields = queue.start_poll()};
    if (polls) group.submit(child(), poll);
    co_await group.wait();

    owns_lease |= tries_lease && lease.reply().ok();
    // After OutOfMemory, each reader's pipeline fetches the value again.
    const bool is_present =
        polls && (poll.reply().ok() || poll.reply().status == Status::OutOfMemory);
    if (is_present) {
      has_served_reader |= queue.complete_polled_readers(poll.reply());
      record_hit(poll);
      record_fill(poll.key(), false);
      if (queue.has_readers()) continue;
    }
    MissState* current = find_miss(state_key, queue);
    if (tries_lease && !is_present) {
      if (!lease.is_held_elsewhere()) {
        const uint64_t loader_id = lease_mode == LeaseMode::Acquire ? queue.elect_loader() : 0;
        if (current != nullptr && loader_id != 0) current->loader_id = loader_id;
      } else if (current != nullptr) {
        current->is_leased_elsewhere = true;
        record_contention(*current);
      }
      if (!lease.is_held_elsewhere() || lease_mode == LeaseMode::Sample) {
        lease_mode = LeaseMode::None;
      }
    }

    if (!queue.has_timed_out() && (queue.has_readers() || is_pending(current))) {
      const Instant next_poll = queue.has_readers() ? worker().now + kFillPollInterval : kNever;
      co_await queue.event().wait_until(next_poll);
    }
    if (!queue.has_readers() && !is_pending(find_miss(state_key, queue))) break;
  }

  if (has_served_reader) get_policy(family).record_wait_hit();
  if (MissState* current = find_miss(state_key, queue)) {
    current->queue = nullptr;
    expire_if_due(*current);
  }
  if (owns_lease) co_await submit_async(lease_node, lease.prepare_release());
}

// Returns null if the state that `queue` was created for has been evicted or replaced.
SingleFlightRoute::MissState* SingleFlightRoute::find_miss(StateKey key,
                                                           const MissWaitQueue& queue) {
  MissState* miss = tables_.misses.find(key);
  return miss != nullptr && miss->queue == &queue ? miss : nullptr;
}

void SingleFlightRoute::record_contention(MissState& miss) {
  if (std::exchange(miss.is_contended, true)) return;
  miss.keep_until = worker().now + kPriorityRetention;
  get_policy(miss.family).record_contention();
}

void SingleFlightRoute::expire_if_due(MissState& miss) {
  if (!is_pending(&miss) || worker().now < miss.first_miss_time + max_wait_) return;
  miss.phase = miss.is_contended ? MissState::Phase::TimedOut : MissState::Phase::Closed;
  if (!miss.is_contended) return;
  get_policy(miss.family).record_wait_timeout();
  tables_.recent_hits.erase(miss.hit_filter_key);
}

}  // namespace mcsidecar
