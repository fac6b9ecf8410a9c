// Reads and writes the chunks of split values. Each chunk is an item, encoded like any other value,
// under a key that is unique to one write. Chunks are never rewritten, so two versions of a value
// cannot mix. At most kMaxConcurrency chunks of a value are in memory at a time.
//
// Each operation returns Ok, or else the first chunk's failure.
#pragma once

#include "patterns/value_transform/envelope_codec.h"
#include "routing/route.h"
#include "routing/task.h"

namespace mcsidecar {

class ChunkStore {
 public:
  ChunkStore(AsyncScope& scope, Route& storage, EnvelopeCodec& codec)
      : scope_(scope), storage_(storage), codec_(codec) {}

  // `capacity` is the largest value that every node accepts.
  Manifest make_manifest(size_t value_size, size_t capacity) const;

  // `ttl` is that of the whole value. Its chunks expire a few seconds later.
  Task<Reply> write_chunks(const Manifest& manifest, const SharedBuffer& value, int32_t ttl);
  // Sets a new `ttl`, if there is one. A null `destination` only checks that the chunks exist.
  Task<Reply> read_chunks(const Manifest& manifest, char* destination, std::optional<int32_t> ttl);
  // The chunks expire after a few seconds, so reads that are in progress can finish.
  Task<> expire_chunks(const Manifest& manifest);

  AsyncScope& scope() const { return scope_; }

 private:
  static constexpr size_t kMaxConcurrency = 4;

  size_t compute_concurrency(const Manifest& manifest) const;
  int32_t compute_chunk_ttl(int32_t ttl) const;
  Status decode_chunk(const Call& read, char* destination, size_t size);

  AsyncScope& scope_;
  Route& storage_;
  EnvelopeCodec& codec_;
};

}  // namespace mcsidecar
