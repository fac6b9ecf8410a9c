#include "patterns/value_transform/envelope_codec.h"

#include <zstd.h>

namespace mcsidecar {

using namespace envelope;

namespace {

// The AEAD associated data: the envelope's header, the item's flags and the item's key.
class AssociatedData {
 public:
  AssociatedData(std::string_view header, uint32_t flags, std::string_view key)
      : end_(write_text(bytes_.data(), header, view_bytes(Big32(flags)), key)) {}
  std::string_view view() const { return {bytes_.data(), end_}; }

 private:
  std::array<char, kHeaderSize + sizeof(uint32_t) + kMaxKeySize> bytes_;
  const char* end_;
};

SharedBuffer slice_from(const SharedBuffer& buffer, size_t offset) {
  return buffer.slice(offset, buffer.size() - offset);
}

}  // namespace

// One instance for each worker. Frames are processed in one pass into buffers of known size, so
// neither context allocates according to a frame's declared window size.
class EnvelopeCodec::Zstd {
 public:
  size_t compress(std::string_view in, const SharedBuffer& out) {
    constexpr int kLevel = 1;  // The fastest level, since it blocks the event loop.
    if (!compressor_) compressor_.reset(ZSTD_createCCtx());
    return ZSTD_compressCCtx(compressor_.get(), out.data(), out.size(), in.data(), in.size(),
                             kLevel);
  }
  size_t decompress(std::string_view in, const SharedBuffer& out) {
    if (!decompressor_) decompressor_.reset(ZSTD_createDCtx());
    return ZSTD_decompressDCtx(decompressor_.get(), out.data(), out.size(), in.data(), in.size());
  }

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor_{nullptr, ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decompressor_{nullptr, ZSTD_freeDCtx};
};

EnvelopeCodec::EnvelopeCodec(WorkerContext& worker, const ValueOptions& options)
    : memory_(worker.memory),
      zstd_(worker.shared_tables.get_or_create<Zstd>()),
      min_compressed_size_(options.compress ? options.compress->min_size : SIZE_MAX),
      min_changed_size_(options.encrypt ? 0 : min_compressed_size_) {
  if (options.encrypt) cipher_.emplace(*options.encrypt);
}

auto EnvelopeCodec::encode_value(const SharedBuffer& value, size_t capacity, ItemIdentity item)
    -> EncodeResult {
  if (value.size() >= min_compressed_size_) {
    const SharedBuffer frame = compress(value.view(), capacity - kMaxOverhead);
    // Without memory for both the frame and its envelope, the value is stored uncompressed.
    if (!frame.empty() && memory_.can_allocate(frame.size() + kMaxOverhead)) {
      return build_envelope(kCompressed, value.size(), frame.view(), item);
    }
  }
  const size_t overhead = encrypts() ? kMaxOverhead : has_marker(value.view()) ? kEscapeSize : 0;
  if (value.size() + overhead > capacity) return std::unexpected(Status::TooLarge);
  if (overhead != 0) return build_envelope(0, value.size(), value.view(), item);
  return value;
}

auto EnvelopeCodec::encode_manifest(const Manifest& manifest, ItemIdentity item) -> EncodeResult {
  return build_envelope(kSplit, manifest.value_size, view_bytes(manifest.body), item);
}

// Empty unless the frame, with its header, is smaller than the value.
SharedBuffer EnvelopeCodec::compress(std::string_view value, size_t capacity) {
  const size_t max_size = std::min(value.size() - kHeaderSize - 1, capacity);
  if (!memory_.can_allocate(max_size)) return {};
  const SharedBuffer frame(memory_, max_size);
  const size_t size = zstd_.compress(value, frame);
  return ZSTD_isError(size) != 0 ? SharedBuffer() : frame.slice(0, size);
}

auto EnvelopeCodec::build_envelope(TransformFlags transforms, size_t value_size,
                                   std::string_view body, ItemIdentity item) -> EncodeResult {
  if (encrypts()) transforms |= kEncrypted;
  const size_t body_size = body.size() + (encrypts() ? Cipher::kOverhead : 0);
  const size_t size = (transforms == 0 ? kEscapeSize : kHeaderSize) + body_size;
  if (!memory_.can_allocate(size)) return std::unexpected(Status::OutOfMemory);

  SharedBuffer stored(memory_, size);
  char* out = write_text(stored.data(), kMarker, kVersion, static_cast<char>(transforms));
  const Sizes sizes{Big32(static_cast<uint32_t>(value_size)),
                    Big32(static_cast<uint32_t>(body_size))};
  if (transforms != 0) out = write_text(out, view_bytes(sizes));
  if (!cipher_) {
    write_text(out, body);
  } else if (const AssociatedData associated_data({stored.data(), out}, item.flags, item.key);
             !cipher_->encrypt(body, associated_data.view(), out)) {
    return std::unexpected(Status::OutOfMemory);
  }
  return stored;
}

DecodedValue EnvelopeCodec::decode_value(std::string_view key, const Reply& item) {
  const std::string_view stored = item.value.view();
  if (!has_marker(stored)) {
    return encrypts() ? DecodedValue{} : DecodedValue{Status::Ok, stored.size(), item.value};
  }
  if (stored.size() < kEscapeSize || stored[kMarker.size()] != kVersion) return {};
  const auto transforms = static_cast<TransformFlags>(stored[kEscapeSize - 1]);
  const auto other_transforms = static_cast<TransformFlags>(transforms & ~kEncrypted);
  if ((transforms != other_transforms) != encrypts()) return {};
  if (transforms == 0)
    return {Status::Ok, stored.size() - kEscapeSize, slice_from(item.value, kEscapeSize)};

  if (stored.size() < kHeaderSize) return {};
  const auto sizes = load_bytes<Sizes>(stored.substr(kEscapeSize));
  const uint32_t value_size = sizes.value.value();
  if (sizes.body.value() > stored.size() - kHeaderSize) return {};
  DecodedValue decoded{.status = Status::Ok,
                       .value = item.value.slice(kHeaderSize, sizes.body.value()),
                       .appended = slice_from(item.value, kHeaderSize + sizes.body.value())};
  decoded.size = value_size + decoded.appended.size();
  if (decoded.size > UINT32_MAX) return {};
  if (encrypts()) {
    if (!decoded.appended.empty()) return {};
    const AssociatedData associated_data(stored.substr(0, kHeaderSize), item.flags, key);
    decoded.status = decrypt(associated_data.view(), decoded.value);
    if (decoded.status != Status::Ok) return decoded;
  }

  if (other_transforms == kCompressed) {
    decoded.status = decompress(value_size, decoded.value);
  } else if (other_transforms == kSplit && decoded.value.size() == sizeof(Manifest::Body)) {
    decoded.manifest = Manifest{load_bytes<Manifest::Body>(decoded.value.view()), value_size};
    decoded.value = {};
    if (decoded.manifest->body.chunk_size.value() < Manifest::kMinChunkSize) return {};
  } else if (other_transforms != 0 || decoded.value.size() != value_size) {
    return {};
  }
  return decoded;
}

Status EnvelopeCodec::decrypt(std::string_view associated_data, SharedBuffer& body) {
  if (!cipher_ || body.size() < Cipher::kOverhead) return Status::Miss;
  if (!memory_.can_allocate(body.size())) return Status::OutOfMemory;
  SharedBuffer plaintext(memory_, body.size() - Cipher::kOverhead);
  if (!cipher_->decrypt(body.view(), associated_data, plaintext.data())) return Status::Miss;
  body = std::move(plaintext);
  return Status::Ok;
}

Status EnvelopeCodec::decompress(size_t size, SharedBuffer& body) {
  if (ZSTD_getFrameContentSize(body.data(), body.size()) != size) return Status::Miss;
  if (!memory_.can_allocate(size)) return Status::OutOfMemory;
  SharedBuffer value(memory_, size);
  if (zstd_.decompress(body.view(), value) != size) return Status::Miss;
  body = std::move(value);
  return Status::Ok;
}

}  // namespace mcsidecar
