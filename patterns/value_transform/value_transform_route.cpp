#include "patterns/value_transform/value_transform_route.h"

#include "proxy/base/format.h"

namespace mcsidecar {

ValueTransformRoute::ValueTransformRoute(const RouteContext& context, Route& child,
                                         Backend& backend, const ValueOptions& options)
    : Pattern(context, child, backend),
      options_(options),
      values_(context, child, backend, options),
      concatenator_(context, values_, backend) {}

std::string ValueTransformRoute::format_summary() const {
  std::vector<std::string> parts;
  if (const auto& compress = options_.compress) {
    parts.push_back(format_string("compress (from {} bytes)", compress->min_size));
  }
  if (const auto& split = options_.split) {
    parts.push_back(format_string("split (up to {} bytes)", split->max_size));
  }
  if (const auto& encrypt = options_.encrypt) {
    const size_t key_count = encrypt->keys.size();
    parts.push_back(format_string("encrypt ({} key{})", key_count, key_count == 1 ? "" : "s"));
  }
  return join_strings(parts, ", ");
}

// A barrier, and not PerKey, so that other commands on plain routes can stay Pipelined.
Ordering ValueTransformRoute::get_ordering(const Call& call) const {
  if (Concatenator::is_required_on_any_route(call.request())) return Ordering::Barrier;
  if (options_.split || options_.encrypt) return get_per_key_ordering(call);
  return child().get_ordering(call);
}

// It is not inlined, so that the callers' common paths need no stack frame.
[[gnu::noinline]] void ValueTransformRoute::start_task(Task<> (ValueTransformRoute::*task)(Call&),
                                                       Call& call) {
  (this->*task)(call).spawn();
}

void ValueTransformRoute::submit(Call& call) {
  const Request& request = call.request();
  if (!request.is_fetch()) return submit_write(call);
  // The app's size, the authentication tag and the list of chunks are all in the stored value.
  const bool needs_stored_value =
      !call.fetches(kValue) && (call.fetches(kSize) || (request.ttl && options_.split));
  if (needs_stored_value || values_.codec().encrypts())
    return start_task(&ValueTransformRoute::read_and_decode, call);
  call.push_handler(*this);
  child().submit(call);
}

void ValueTransformRoute::on_complete(Call& call) {
  if (values_.needs_decoding(call))
    return start_task(&ValueTransformRoute::decode_and_complete, call);
  call.invoke_next_handler();
}

Task<> ValueTransformRoute::decode_and_complete(Call& call) {
  co_await values_.decode_reply(call, true);
  worker().complete(call);
}

// For a read that needs the stored value, even if the client does not.
Task<> ValueTransformRoute::read_and_decode(Call& call) {
  const bool needs_value = call.fetches(kValue);
  Request request = call.request();
  request.requested_fields |= kValue;
  if (options_.encrypt) {
    request.requested_fields |= kFlags;  // They are authenticated with the value.
    request.cas.reset();                 // A conditional fetch could return no value to verify.
  }
  InternalCall read(std::move(request), call.key(), call);
  co_await submit_async(child(), read);

  Reply& reply = read.mutable_reply();
  if (values_.needs_decoding(read)) {
    co_await values_.decode_reply(read, needs_value);
  } else if (reply.status == Status::OutOfMemory && !options_.encrypt &&
             reply.size > worker().memory.max_value_size()) {
    reply.status = Status::Ok;  // It is larger than any envelope that this sidecar could write.
  }
  if (reply.ok() && !needs_value) {
    reply.value = {};
    reply.present_fields &= static_cast<FieldMask>(~kValue);
  }
  worker().complete(call, std::move(reply));
}

[[gnu::noinline]] void ValueTransformRoute::submit_write(Call& call) {
  const Request& request = call.request();
  if (request.is_arithmetic() && options_.encrypt) {
    constexpr std::string_view kError =
        "CLIENT_ERROR cannot increment or decrement an encrypted value";
    return worker().complete(call, Reply::make_error(worker().memory, kError));
  }
  const bool is_store = request.op == Op::Store;
  if (is_store && (request.mode == StoreMode::Append || request.mode == StoreMode::Prepend)) {
    const bool needs_rewrite =
        Concatenator::is_required_on_any_route(request) || options_.split || options_.encrypt;
    if (needs_rewrite && request.value_rejection == ValueRejection::None) {
      return concatenator_.concatenate(call).spawn();
    }
  } else if ((options_.split && (is_store || request.op == Op::Delete)) ||
             (is_store && values_.codec().may_change(request.value.view()))) {
    return write_and_expire_chunks(call).spawn();
  }
  child().submit(call);
}

// For a store of a whole value, or a delete.
Task<> ValueTransformRoute::write_and_expire_chunks(Call& call) {
  const Request& request = call.request();
  const bool is_delete = request.op == Op::Delete;
  std::optional<Manifest> old_manifest;
  if (options_.split && request.mode != StoreMode::Add) {
    old_manifest = co_await values_.fetch_manifest(call.key());
  }

  if (is_delete) {
    co_await submit_async(child(), call);
  } else {
    Reply stored = co_await values_.store_value(request, call.key());
    call.set_reply(std::move(stored));
  }
  const Reply& reply = call.reply();
  if (old_manifest && is_delete && request.invalidate && !request.drop_value) {
    if (reply.ok() && request.ttl) {
      co_await values_.chunks().read_chunks(*old_manifest, nullptr, request.ttl);
    }
  } else if (old_manifest && (reply.ok() || (request.overwrites() && !reply.is_node_failure()))) {
    co_await values_.chunks().expire_chunks(*old_manifest);
  }
  worker().complete(call);
}

}  // namespace mcsidecar
