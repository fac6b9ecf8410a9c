// Fuzzes EnvelopeCodec: decodes the input as a stored item, and round-trips it as a client's value.
#include "patterns/value_transform/envelope_codec.h"
#include "tests/fuzz/fuzz.h"

namespace mcsidecar {

namespace {

constexpr size_t kMemoryLimit = 1 << 20;

void check_decode(WorkerContext& worker, EnvelopeCodec& codec, const SharedBuffer& stored) {
  const DecodedValue decoded = codec.decode_value("k", {.value = stored});
  require_property(worker.memory.used() <= kMemoryLimit, "decoding respects the memory limit");
  if (decoded.status != Status::Ok) return;
  require_property(!codec.encrypts(), "an unauthenticated value is rejected");
  const size_t size = decoded.manifest ? decoded.manifest->value_size : decoded.value.size();
  require_property(size + decoded.appended.size() == decoded.size,
                   "value and appended sizes sum to `size`");
}

void check_round_trip(EnvelopeCodec& codec, const SharedBuffer& value) {
  const auto stored = codec.encode_value(value, kMemoryLimit, {"k", 0});
  require_property(stored.has_value(), "every value can be encoded");
  const DecodedValue decoded = codec.decode_value("k", {.value = *stored});
  require_property(decoded.status == Status::Ok && decoded.appended.empty(),
                   "an encoded value can be decoded");
  require_equal(decoded.value.view(), value.view(), "the decoded value equals the input");
}

}  // namespace

void fuzz_input(std::string_view input) {
  static WorkerContext worker(kMemoryLimit, 1);
  static const CompressOptions compress{.min_size = 64};
  static std::array codecs{
      EnvelopeCodec(worker, {}), EnvelopeCodec(worker, {.compress = compress}),
      EnvelopeCodec(worker,
                    {.compress = compress, .encrypt = EncryptOptions{{EncryptOptions::Secret{}}}})};
  require_property(worker.memory.used() == 0, "every buffer is returned");
  const SharedBuffer bytes(worker.memory, expand_runs(input));
  for (EnvelopeCodec& codec : codecs) {
    check_decode(worker, codec, bytes);
    check_round_trip(codec, bytes);
  }
}

}  // namespace mcsidecar
