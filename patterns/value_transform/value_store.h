// Reads and writes the app's whole values, over items in their stored form.
//
// Reads   An envelope is decoded and its chunks are fetched. An item that cannot be decoded is a
//         miss and is deleted, so that an add can refill the key. A new TTL reaches the chunks too.
// Stores  The chunks are written first and then the item, whose reply is the command's result.
#pragma once

#include "patterns/value_transform/chunk_store.h"
#include "routing/backend.h"
#include "routing/route_context.h"

namespace mcsidecar {

class ValueStore {
 public:
  // `options` must outlive it.
  ValueStore(const RouteContext& context, Route& storage, Backend& backend,
             const ValueOptions& options);

  // Whether the value in the reply to `read` differs from the app's.
  bool needs_decoding(const Call& read) const {
    const Reply& reply = read.reply();
    if (!reply.ok()) return false;
    if (!codec_.encrypts()) return envelope::has_marker(reply.value.view());
    const bool is_placeholder = read.request().create_ttl && reply.value.empty() &&
                                reply.flags == 0 && (reply.won || reply.claimed);
    return !is_placeholder;
  }
  // Replaces the stored value in the reply to `read` with the app's. Without `needs_value`, it only
  // verifies the value and corrects the size.
  Task<> decode_reply(Call& read, bool needs_value);

  // `request` has the app's value. Unless the route has `split`, the item is submitted before the
  // first suspension.
  Task<Reply> store_value(Request request, const HashedKey& key);
  // Returns the manifest that `key` currently has, if any.
  Task<std::optional<Manifest>> fetch_manifest(const HashedKey& key);
  // The largest stored value that the nodes accept, for an app value of `size` bytes.
  size_t compute_capacity(const HashedKey& key, size_t size) const;

  const ValueOptions& options() const { return options_; }
  EnvelopeCodec& codec() { return codec_; }
  const EnvelopeCodec& codec() const { return codec_; }
  ChunkStore& chunks() { return chunks_; }
  Route& storage() const { return storage_; }
  AsyncScope& scope() const { return scope_; }

 private:
  Task<> delete_undecodable_item(const HashedKey& key, const SharedBuffer& stored_value);
  Task<Reply> store_in_chunks(Request request, const HashedKey& key, size_t capacity);

  AsyncScope& scope_;
  RouteCounters& counters_;
  Route& storage_;
  Backend& backend_;
  const ValueOptions& options_;
  EnvelopeCodec codec_;
  ChunkStore chunks_;
  bool has_item_limits_ = false;
};

}  // namespace mcsidecar
