// The binary protocol, through a session.
#include "proxy/protocol/binary_packet.h"
#include "proxy/protocol/message.h"
#include "tests/fuzz/fuzz.h"

void mcsidecar::fuzz_input(std::string_view input) {
  if (!input.starts_with(static_cast<char>(binary::kRequestMagic))) return;
  const std::string replies = check_session(expand_runs(input));
  for (std::string_view remaining = replies; !remaining.empty();) {
    require_property(remaining.size() >= sizeof(binary::Header), "a reply has a complete header");
    const auto header = load_bytes<binary::Header>(remaining);
    const size_t key_size = header.key_size.value();
    const size_t body_size = header.body_size.value();
    require_property(header.magic == binary::kResponseMagic,
                     "each reply starts with the response magic");
    require_property(key_size <= kMaxKeySize, "a key is within the limit");
    require_property(key_size + header.extras_size <= body_size,
                     "body_size covers the key and the extras");
    require_property(sizeof header + body_size <= remaining.size(), "a reply has a complete body");
    remaining.remove_prefix(sizeof header + body_size);
  }
}
