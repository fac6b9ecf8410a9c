#include "patterns/gutter/gutter_backend.h"

#include "proxy/base/byte_order.h"
#include "proxy/base/format.h"
#include "proxy/protocol/derived_keys.h"
#include "routing/awaitables.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

using Timestamp = Big64;

uint64_t to_unix_milliseconds(WallTime time) {
  return static_cast<uint64_t>(time.time_since_epoch() / 1ms);
}

}  // namespace

void GutterBackend::submit(Call& call) {
  const Request& request = call.request();
  const bool may_fall_back =
      (request.op == Op::Get || request.overwrites()) && !call.options.primary_only;
  const auto outage_start = may_fall_back ? child().get_outage_start(call.key()) : std::nullopt;
  if (!outage_start) return child().submit(call);
  (request.op == Op::Get ? read(call, *outage_start) : write(call)).spawn();
}

Task<> GutterBackend::read(Call& call, WallTime outage_start) {
  InternalCall get(make_get_request((call.fetch_fields() & ~kRecacheState) | kValue),
                   make_derived_key(call.key().bytes, KeyKind::Gutter));
  co_await submit_async(gutter_, get);

  Reply& reply = get.mutable_reply();
  if (reply.status == Status::OutOfMemory) co_return worker().complete(call, std::move(reply));
  if (reply.is_error()) co_return worker().complete(call, Status::NodeDown);
  if (reply.value.size() < sizeof(Timestamp) ||
      load_bytes<Timestamp>(reply.value.view()).value() < to_unix_milliseconds(outage_start)) {
    co_return worker().complete(call, Status::Miss);
  }
  ++counters_.gutter_hits;
  reply.value = reply.value.slice(sizeof(Timestamp), reply.value.size() - sizeof(Timestamp));
  reply.size = static_cast<uint32_t>(reply.value.size());
  reply.cas = kUnmatchableCas;
  reply.is_ttl_capped = true;
  worker().complete(call, std::move(reply));
}

Task<> GutterBackend::write(Call& call) {
  // A node that is down queues an invalidation of the key. A recovering one accepts the write.
  co_await submit_async(child(), call);
  const Request& request = call.request();
  const bool is_fallback = call.reply().is_node_failure() && call.reply().invalidation_queued;
  const bool stores = request.op == Op::Store && (is_fallback || call.reply().ok()) &&
                      request.value_rejection == ValueRejection::None &&
                      worker().memory.can_allocate(sizeof(Timestamp) + request.value.size());

  InternalCall update(stores ? make_gutter_store(request) : make_delete_request(),
                      make_derived_key(call.key().bytes, KeyKind::Gutter));
  co_await submit_async(gutter_, update);

  if (is_fallback && update.request().op == request.op && !update.reply().is_node_failure()) {
    Reply& reply = call.mutable_reply() = update.reply();
    reply.present_fields |= kCas;
    reply.cas = kUnmatchableCas;
  }
  worker().complete(call);
}

Request GutterBackend::make_gutter_store(const Request& request) const {
  const int64_t now = worker().unix_time();
  const int64_t max_ttl = options_.gutter_ttl.count();
  const int64_t requested_ttl = get_remaining_seconds(request.ttl.value_or(0), now);
  const Timestamp timestamp(to_unix_milliseconds(worker().wall_time));
  SharedBuffer value(worker().memory, sizeof(Timestamp) + request.value.size());
  write_text(value.data(), view_bytes(timestamp), request.value.view());
  return {
      .op = Op::Store,
      .flags = request.flags,
      .ttl = make_ttl(requested_ttl == kNoExpiry ? max_ttl : std::min(requested_ttl, max_ttl), now),
      .value = std::move(value)};
}

void GutterBackend::describe(const HashedKey& key, RouteTrace& trace) const {
  trace.patterns.push_back(format_string("gutter (pool {}, for at most {}s)", options_.gutter,
                                         options_.gutter_ttl.count()));
  child().describe(key, trace);
}

}  // namespace mcsidecar
