#include "patterns/value_transform/value_store.h"

#include "routing/awaitables.h"

namespace mcsidecar {

namespace {

constexpr size_t kDefaultItemLimit = size_t{1} << 20;
constexpr size_t kMinItemLimit = 1024;
// An item's header, the longest key, and the header that a Stage::Fallback layer may add.
constexpr size_t kItemOverhead = 384;
// Compressing more than this at once would block the event loop for too long.
constexpr size_t kMaxUnchunkedCompressionSize = size_t{4} << 20;

bool fits_any_node(size_t size) {
  return size + EnvelopeCodec::kMaxOverhead + kItemOverhead <= kMinItemLimit;
}

}  // namespace

ValueStore::ValueStore(const RouteContext& context, Route& storage, Backend& backend,
                       const ValueOptions& options)
    : scope_(context.scope),
      counters_(context.counters),
      storage_(storage),
      backend_(backend),
      options_(options),
      codec_(scope_.worker, options),
      chunks_(scope_, storage, codec_) {}

Task<> ValueStore::decode_reply(Call& read, bool needs_value) {
  MemoryPool& memory = scope_.worker.memory;
  Reply& reply = read.mutable_reply();
  DecodedValue decoded = codec_.decode_value(read.key().bytes, reply);
  const SharedBuffer stored_value = std::move(reply.value);
  Reply result{.status = decoded.status};
  if (result.is_miss()) ++counters_.values_rejected;

  const bool has_parts = decoded.manifest || !decoded.appended.empty();
  if (result.ok() && needs_value && has_parts && result.allocate_value(memory, decoded.size)) {
    write_text(result.value.data(), decoded.value.view());
    write_text(result.value.data() + decoded.size - decoded.appended.size(),
               decoded.appended.view());
    decoded.value = std::move(result.value);
  }
  if (result.ok() && decoded.manifest) {
    result =
        co_await chunks_.read_chunks(*decoded.manifest, decoded.value.data(), read.request().ttl);
    if (result.is_miss()) ++counters_.values_incomplete;
  }

  if (result.ok()) reply.value = std::move(decoded.value);
  decoded.value = {};
  if (result.is_miss()) {
    co_await delete_undecodable_item(read.key(), stored_value);
    if (decoded.manifest) co_await chunks_.expire_chunks(*decoded.manifest);
  }
  if (result.ok() || result.status == Status::OutOfMemory) {
    reply.status = result.status;
    reply.size = static_cast<uint32_t>(decoded.size);
  } else {
    reply = std::move(result);
  }
}

Task<> ValueStore::delete_undecodable_item(const HashedKey& key, const SharedBuffer& stored_value) {
  InternalCall get(make_get_request(kValue | kCas), key, kInspectPrimary);
  co_await submit_async(storage_, get);
  if (!get.reply().ok() || get.reply().value.view() != stored_value.view()) co_return;
  InternalCall erase(make_delete_request(get.reply().cas), key);
  co_await submit_async(storage_, erase);
}

// It reads the size first, to avoid fetching a large value that is about to be replaced.
Task<std::optional<Manifest>> ValueStore::fetch_manifest(const HashedKey& key) {
  InternalCall get_size(make_get_request(kSize), key, kInspectPrimary);
  co_await submit_async(storage_, get_size);
  if (const Reply& item = get_size.reply();
      !item.ok() || item.size > EnvelopeCodec::kMaxManifestSize ||
      item.size < envelope::kHeaderSize + sizeof(Manifest::Body)) {
    co_return std::nullopt;
  }
  InternalCall get(make_get_request(kValue | kFlags), key, kInspectPrimary);
  co_await submit_async(storage_, get);
  if (!get.reply().ok()) co_return std::nullopt;
  co_return codec_.decode_value(key.bytes, get.reply()).manifest;
}

Task<Reply> ValueStore::store_value(Request request, const HashedKey& key) {
  const size_t size = request.value.size();
  if (options_.split && !has_item_limits_ && !fits_any_node(size)) {
    co_await backend_.load_item_limits();
    has_item_limits_ = true;
  }
  const size_t capacity = compute_capacity(key, size);
  const bool may_split = options_.split && size <= options_.split->max_size;
  const bool skips_encoding =
      options_.split && (!may_split || size > std::max(capacity, kMaxUnchunkedCompressionSize));

  EnvelopeCodec::EncodeResult encoded = std::unexpected(Status::TooLarge);
  if (request.value_rejection != ValueRejection::None) {
    encoded = SharedBuffer();
  } else if (!skips_encoding) {
    if (codec_.may_change(request.value.view())) {
      co_await wait_for_memory(*this, size + EnvelopeCodec::kMaxOverhead);
    }
    encoded = codec_.encode_value(request.value, capacity, {key.bytes, request.flags});
  }

  Reply reply;
  if (!encoded && encoded.error() == Status::TooLarge && may_split) {
    reply = co_await store_in_chunks(std::move(request), key, capacity);
  } else {
    request.value = encoded.value_or(SharedBuffer());
    if (!encoded) {
      request.value_rejection = encoded.error() == Status::TooLarge ? ValueRejection::TooLarge
                                                                    : ValueRejection::OutOfMemory;
    }
    InternalCall store(std::move(request), key);
    co_await submit_async(storage_, store);
    reply = store.reply();
    if (reply.ok() && store.request().value.size() < size) ++counters_.values_compressed;
  }
  if (reply.ok()) reply.size = static_cast<uint32_t>(size);
  co_return reply;
}

Task<Reply> ValueStore::store_in_chunks(Request request, const HashedKey& key, size_t capacity) {
  const Manifest manifest = chunks_.make_manifest(request.value.size(), capacity);
  auto encoded = codec_.encode_manifest(manifest, {key.bytes, request.flags});
  Reply reply{.status = encoded.error_or(Status::Ok)};
  if (encoded)
    reply = co_await chunks_.write_chunks(manifest, request.value, request.ttl.value_or(0));
  if (encoded && reply.ok()) {
    request.value = std::move(*encoded);
    InternalCall store(std::move(request), key);
    co_await submit_async(storage_, store);
    reply = store.reply();
    if (reply.ok()) ++counters_.values_split;
    if (reply.ok() || reply.status == Status::NodeFailed) co_return reply;
  } else if (request.overwrites()) {
    // As in memcached, a failed set removes the old value.
    InternalCall erase(make_delete_request(), key);
    co_await submit_async(storage_, erase);
  }
  co_await chunks_.expire_chunks(manifest);
  co_return reply;
}

// A chunk may be on any node, so with `split` the smallest limit applies.
size_t ValueStore::compute_capacity(const HashedKey& key, size_t size) const {
  if (!options_.split) return std::max(backend_.get_item_limit(key), kMinItemLimit);
  const size_t limit = fits_any_node(size) ? kMinItemLimit : backend_.get_min_item_limit();
  return (limit == SIZE_MAX ? kDefaultItemLimit : std::max(limit, kMinItemLimit)) - kItemOverhead;
}

}  // namespace mcsidecar
