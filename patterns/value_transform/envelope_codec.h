// Converts one item's value to its stored form and back, without I/O. It encodes as its route is
// configured, and decodes what any route wrote, except that a route with `encrypt` accepts only
// encrypted values. It checks MemoryPool::can_allocate before every allocation.
#pragma once

#include <expected>
#include <optional>

#include "patterns/value_transform/cipher.h"
#include "patterns/value_transform/envelope.h"
#include "routing/worker_context.h"

namespace mcsidecar {

// Stored in place of a split value. It identifies the value's chunks.
struct Manifest {
  struct Body {
    std::array<Big64, 2> id;
    Big32 chunk_size;
  };
  static constexpr uint32_t kMinChunkSize = 256;

  Body body;
  uint32_t value_size;
};

struct DecodedValue {
  Status status = Status::Miss;  // Ok, OutOfMemory, or Miss if it cannot be decoded.
  size_t size = 0;               // Of the app's whole value.
  SharedBuffer value;            // Empty if there is a manifest.
  std::optional<Manifest> manifest;
  SharedBuffer appended;  // Follows the value.
};

class EnvelopeCodec {
 public:
  static constexpr size_t kMaxOverhead = envelope::kHeaderSize + Cipher::kOverhead;
  static constexpr size_t kMaxManifestSize = kMaxOverhead + sizeof(Manifest::Body);

  EnvelopeCodec(WorkerContext& worker, const ValueOptions& options);

  bool encrypts() const { return cipher_.has_value(); }
  bool may_change(std::string_view value) const {
    return value.size() >= min_changed_size_ || envelope::has_marker(value);
  }

  // The stored value, or else OutOfMemory or TooLarge.
  using EncodeResult = std::expected<SharedBuffer, Status>;
  // Encryption binds a value to these.
  struct ItemIdentity {
    std::string_view key;
    uint32_t flags;
  };

  // The result has at most `capacity` bytes.
  EncodeResult encode_value(const SharedBuffer& value, size_t capacity, ItemIdentity item);
  EncodeResult encode_manifest(const Manifest& manifest, ItemIdentity item);

  DecodedValue decode_value(std::string_view key, const Reply& item);

 private:
  class Zstd;

  SharedBuffer compress(std::string_view value, size_t capacity);
  Status decompress(size_t size, SharedBuffer& body);
  Status decrypt(std::string_view associated_data, SharedBuffer& body);
  EncodeResult build_envelope(envelope::TransformFlags transforms, size_t value_size,
                              std::string_view body, ItemIdentity item);

  MemoryPool& memory_;
  Zstd& zstd_;
  size_t min_compressed_size_;
  size_t min_changed_size_;
  std::optional<Cipher> cipher_;
};

}  // namespace mcsidecar
