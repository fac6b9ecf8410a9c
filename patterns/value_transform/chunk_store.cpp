#include "patterns/value_transform/chunk_store.h"

#include <boost/container/static_vector.hpp>

#include "proxy/protocol/derived_keys.h"
#include "routing/awaitables.h"
#include "routing/ttl.h"

namespace mcsidecar {

namespace {

// With its key and headers, this fits in memcached's largest slab class.
constexpr size_t kMaxValueChunkSize = size_t{511} << 10;
constexpr int64_t kChunkExtraSeconds = 5;

size_t count_chunks(const Manifest& manifest) {
  const size_t chunk_size = manifest.body.chunk_size.value();
  return (manifest.value_size + chunk_size - 1) / chunk_size;
}

size_t get_chunk_offset(const Manifest& manifest, size_t index) {
  return std::min<size_t>(index * manifest.body.chunk_size.value(), manifest.value_size);
}

size_t get_chunk_size(const Manifest& manifest, size_t index) {
  return get_chunk_offset(manifest, index + 1) - get_chunk_offset(manifest, index);
}

Key make_chunk_key(const Manifest& manifest, size_t index) {
  std::array<char, 64> name{};
  const char* end = write_text(name.data(), Hex{manifest.body.id[0].value()},
                               Hex{manifest.body.id[1].value()}, '.', index);
  return make_derived_key({name.data(), end}, KeyKind::Chunk);
}

void record_first_failure(const Reply& reply, Reply& result) {
  if (reply.ok() || !result.ok()) return;
  result = reply.status == Status::Error ? reply : Reply{.status = reply.status};
}

}  // namespace

Manifest ChunkStore::make_manifest(size_t value_size, size_t capacity) const {
  WorkerContext& worker = scope_.worker;
  const size_t chunk_size = std::min(
      {kMaxValueChunkSize, capacity - EnvelopeCodec::kMaxOverhead, worker.memory.limit() / 32});
  return {{{Big64(worker.next_random()), Big64(worker.next_random())},
           Big32(static_cast<uint32_t>(chunk_size))},
          static_cast<uint32_t>(value_size)};
}

Task<Reply> ChunkStore::write_chunks(const Manifest& manifest, const SharedBuffer& value,
                                     int32_t ttl) {
  Reply result;
  for (size_t index = 0; index < count_chunks(manifest) && result.ok();) {
    const size_t end = std::min(index + compute_concurrency(manifest), count_chunks(manifest));
    boost::container::static_vector<InternalCall, kMaxConcurrency> writes;
    WaitGroup group;
    for (; index < end && result.ok(); ++index) {
      const Key key = make_chunk_key(manifest, index);
      const SharedBuffer chunk =
          value.slice(get_chunk_offset(manifest, index), get_chunk_size(manifest, index));
      if (codec_.may_change(chunk.view())) {
        co_await wait_for_memory(*this, chunk.size() + EnvelopeCodec::kMaxOverhead);
      }
      auto encoded = codec_.encode_value(chunk, SIZE_MAX, {key, 0});
      if (!encoded) {
        result.status = encoded.error();
        break;
      }
      Request store{.op = Op::Store, .ttl = compute_chunk_ttl(ttl), .value = std::move(*encoded)};
      group.submit(storage_, writes.emplace_back(std::move(store), key));
    }
    co_await group.wait();
    for (const Call& write : writes) record_first_failure(write.reply(), result);
  }
  co_return result;
}

Task<Reply> ChunkStore::read_chunks(const Manifest& manifest, char* destination,
                                    std::optional<int32_t> ttl) {
  Request request = make_get_request(destination != nullptr ? kValue | kFlags : 0);
  if (ttl) request.op = Op::Touch;
  Reply result;
  // A new TTL must reach every remaining chunk, even after one is found to be missing.
  for (size_t index = 0;
       index < count_chunks(manifest) && (result.ok() || (ttl && result.is_miss()));) {
    const size_t end = std::min(index + compute_concurrency(manifest), count_chunks(manifest));
    if (ttl) request.ttl = compute_chunk_ttl(*ttl);
    boost::container::static_vector<InternalCall, kMaxConcurrency> reads;
    WaitGroup group;
    for (size_t next = index; next < end; ++next) {
      group.submit(storage_, reads.emplace_back(request, make_chunk_key(manifest, next)));
    }
    co_await group.wait();
    for (Call& read : reads) {
      if (destination != nullptr && read.reply().ok()) {
        read.set_reply(
            {.status = decode_chunk(read, destination + get_chunk_offset(manifest, index),
                                    get_chunk_size(manifest, index))});
      }
      record_first_failure(read.reply(), result);
      ++index;
    }
  }
  co_return result;
}

Task<> ChunkStore::expire_chunks(const Manifest& manifest) {
  constexpr int32_t kExpiredTtl = -1;
  co_await read_chunks(manifest, nullptr, kExpiredTtl);
}

Status ChunkStore::decode_chunk(const Call& read, char* destination, size_t size) {
  const DecodedValue decoded = codec_.decode_value(read.key().bytes, read.reply());
  if (decoded.status != Status::Ok) return decoded.status;
  if (decoded.size != size || decoded.value.size() != size) return Status::Miss;
  write_text(destination, decoded.value.view());
  return Status::Ok;
}

size_t ChunkStore::compute_concurrency(const Manifest& manifest) const {
  const size_t budget = scope_.worker.memory.limit() / 16;
  return std::clamp<size_t>(budget / manifest.body.chunk_size.value(), 1, kMaxConcurrency);
}

int32_t ChunkStore::compute_chunk_ttl(int32_t ttl) const {
  const int64_t now = scope_.worker.unix_time();
  const int64_t seconds = get_remaining_seconds(ttl, now);
  return seconds == kNoExpiry ? 0 : make_ttl(seconds + kChunkExtraSeconds, now);
}

}  // namespace mcsidecar
