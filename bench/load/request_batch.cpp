#include "bench/load/request_batch.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace mcsidecar::bench {
namespace {

std::string format_excerpt(std::string_view bytes) {
  std::string text = "\"";
  for (unsigned char byte : bytes.substr(0, 60)) {
    char escaped[8];
    std::snprintf(escaped, sizeof escaped, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    text += escaped;
  }
  return text + '"';
}

}  // namespace

void RequestBatch::clear() {
  request_.clear();
  expected_.clear();
  sent_size_ = next_slice_index_ = 0;
}

void RequestBatch::check_reply(std::string_view received) {
  while (!received.empty()) {
    if (is_complete()) throw std::runtime_error("unexpected reply " + format_excerpt(received));
    Slice& slice = expected_[next_slice_index_];
    size_t size = std::min(slice.size, received.size());
    if (slice.data != nullptr) {
      if (std::memcmp(slice.data, received.data(), size) != 0) {
        throw std::runtime_error("wrong reply: expected " +
                                 format_excerpt({slice.data, slice.size}) + ", got " +
                                 format_excerpt(received));
      }
      slice.data += size;
    }
    received.remove_prefix(size);
    slice.size -= size;
    if (slice.size == 0) ++next_slice_index_;
  }
}

}  // namespace mcsidecar::bench
