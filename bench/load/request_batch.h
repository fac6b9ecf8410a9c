// Requests sent together, and the exact bytes of their expected replies. Replies are compared as
// they arrive, however they are split, so nothing is parsed or buffered.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mcsidecar::bench {

class RequestBatch {
 public:
  void clear();
  void send(std::string_view bytes) { request_ += bytes; }
  // The bytes must outlive the batch.
  void expect(std::string_view bytes) {
    if (!bytes.empty()) expected_.push_back({bytes.data(), bytes.size()});
  }
  void expect_any(size_t size) { expected_.push_back({nullptr, size}); }

  std::string_view get_unsent_bytes() const {
    return std::string_view(request_).substr(sent_size_);
  }
  void mark_sent(size_t size) { sent_size_ += size; }
  // Throws std::runtime_error at the first wrong or unexpected byte.
  void check_reply(std::string_view received);
  bool is_complete() const { return next_slice_index_ == expected_.size(); }

 private:
  struct Slice {
    const char* data;
    size_t size;
  };

  std::string request_;
  size_t sent_size_ = 0;
  std::vector<Slice> expected_;
  size_t next_slice_index_ = 0;
};

}  // namespace mcsidecar::bench
