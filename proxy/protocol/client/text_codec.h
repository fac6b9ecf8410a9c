// The text protocol: classic and meta commands. A line has at most 4 MiB for get, gets, gat and
// gats, and 16 KiB otherwise.
#pragma once

#include "proxy/protocol/client/client_codec.h"

namespace mcsidecar {

class TextCodec final : public ClientCodec {
 public:
  // The keys of a get line stay in `input`: call take_key() until has_more_keys() is false.
  ParseResult parse(std::string_view& input, ParsedCommand& command) override;
  void write(const ReplyContext& context, const Exchange& exchange, bool is_last_key,
             WriteBuffer& out) override;

  bool has_more_keys() const { return key_list_size_ > 0; }
  // Removes the next key from `input`, and after the last key the rest of the line.
  std::string_view take_key(std::string_view& input) {
    const char* const begin = &input.front();
    const auto* end = static_cast<const char*>(std::memchr(begin, ' ', key_list_size_));
    if (end == nullptr) {
      input.remove_prefix(key_list_size_ + line_tail_size_);
      return {begin, std::exchange(key_list_size_, 0)};
    }
    const char* next = end + 1;
    while (*next == ' ') ++next;  // The list ends with a key.
    input.remove_prefix(next - begin);
    key_list_size_ -= next - begin;
    return {begin, end};
  }

 private:
  void write_last_reply(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out);
  void write_list_entry(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out);
  void encode_list_entry(const ReplyContext& context, const Exchange& exchange, WriteBuffer& out);

  size_t scanned_size_ = 0;          // The prefix of the input that is known to have no line feed.
  size_t key_list_size_ = 0;         // The bytes up to the end of the get line's last key.
  size_t line_tail_size_ = 0;        // The bytes from there to the next line.
  std::optional<Reply> list_error_;  // Replaces the END of the reply that is being written.
};

}  // namespace mcsidecar
