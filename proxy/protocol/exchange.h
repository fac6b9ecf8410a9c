// An immutable request, its key and its reply: the unit that the client and node codecs work on.
#pragma once

#include "proxy/protocol/message.h"

namespace mcsidecar {

// The syntax of the reply that a node will send.
enum class ReplyFormat : uint8_t {
  Line,       // One line, optionally followed by a value.
  ListEntry,  // A VALUE block, or nothing for a miss, within the reply to a get line.
  ListEnd,    // The same for the line's last key, followed by END.
  Stats,      // Lines up to END.
};

class Exchange {
 public:
  // How the request is encoded for a node. The node connection sets it.
  struct WireOptions {
    FieldMask fields = 0;
    bool no_bump = false;
    ReplyFormat reply_format = ReplyFormat::Line;
  };

  // `request` and the bytes of `key` must outlive the exchange.
  Exchange(const Request& request, const HashedKey& key) : request_(&request), key_(key) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  const Request& request() const { return *request_; }
  const HashedKey& key() const { return key_; }
  const Reply& reply() const { return reply_; }

  // Both discard the raw reply, so a modified reply is always encoded again.
  Reply& mutable_reply() {
    raw_header_size_ = 0;
    return reply_;
  }
  void set_reply(Reply reply) { mutable_reply() = std::move(reply); }

  // Declares that, in its buffer, the reply's value is preceded by the node's VALUE line of
  // `header_size` bytes and followed by CR LF.
  void set_raw_header_size(size_t header_size) {
    raw_header_size_ = static_cast<uint16_t>(header_size);
  }
  size_t raw_header_size() const { return raw_header_size_; }
  // The VALUE block as the node sent it. Requires raw_header_size() > 0.
  std::string_view get_raw_reply() const {
    return {reply_.value.data() - raw_header_size_, raw_header_size_ + reply_.value.size() + 2};
  }

 private:
  const Request* request_;
  HashedKey key_;
  Reply reply_;
  uint16_t raw_header_size_ = 0;

 public:
  WireOptions wire;
};

}  // namespace mcsidecar
