#include "bench/load/protocol_codec.h"

namespace mcsidecar::bench {
namespace {

using std::to_string;

constexpr uint8_t kRequest = 0x80, kReply = 0x81;
constexpr uint8_t kSet = 0x01, kNoop = 0x0a, kGetK = 0x0c, kGetKQ = 0x0d;
constexpr size_t kCasOffset = 16, kCasSize = 8;

std::string encode_big_endian(size_t number, int bytes) {
  std::string out;
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
  return out;
}

// Returns the header, extras and key of a binary packet; the value follows separately.
std::string encode_packet(uint8_t magic, uint8_t opcode, uint32_t opaque = 0,
                          const std::string& extras = "", const std::string& key = "",
                          size_t value_size = 0) {
  return encode_big_endian(magic, 1) + encode_big_endian(opcode, 1) +
         encode_big_endian(key.size(), 2) + encode_big_endian(extras.size(), 1) +
         encode_big_endian(0, 3) + encode_big_endian(extras.size() + key.size() + value_size, 4) +
         encode_big_endian(opaque, 4) + encode_big_endian(0, kCasSize) + extras + key;
}

template <typename... Tokens>
std::string format_line(const char* command, const Tokens&... tokens) {
  std::string text = command;
  (((text += ' ') += tokens), ...);
  return text + "\r\n";
}

}  // namespace

ProtocolCodec::ProtocolCodec(const Options& options, const Dataset& dataset)
    : dataset_(dataset), is_binary_(options.protocol == Protocol::Binary) {
  switch (options.protocol) {
    case Protocol::Text: prepare_text(options); break;
    case Protocol::Meta: prepare_meta(options); break;
    case Protocol::Binary: prepare_binary(options); break;
  }
}

void ProtocolCodec::prepare_text(const Options& options) {
  read_start_ = "get";
  read_end_ = value_end_ = "\r\n";
  reply_end_ = format_line("END");
  stored_ = format_line("STORED");
  std::string size = to_string(options.value_size);
  for (uint32_t id = 0; id < dataset_.size(); ++id) {
    const std::string& key = dataset_.key(id);
    std::string flags = to_string(Dataset::flags(id));
    items_.push_back({' ' + key, format_line("VALUE", key, flags, size),
                      format_line("set", key, flags, to_string(options.ttl), size)});
  }
}

void ProtocolCodec::prepare_meta(const Options& options) {
  bool quiet = options.multiget > 1;
  if (quiet) {
    read_end_ = format_line("mn");
    reply_end_ = format_line("MN");
  }
  value_end_ = "\r\n";
  stored_ = format_line("HD");
  std::string size = to_string(options.value_size);
  for (uint32_t id = 0; id < dataset_.size(); ++id) {
    const std::string& key = dataset_.key(id);
    std::string flags = to_string(Dataset::flags(id));
    items_.push_back({format_line("mg", key, quiet ? "v f k q" : "v f k"),
                      format_line("VA", size, 'f' + flags, 'k' + key),
                      format_line("ms", key, size, 'F' + flags, 'T' + to_string(options.ttl))});
  }
}

void ProtocolCodec::prepare_binary(const Options& options) {
  bool quiet = options.multiget > 1;
  if (quiet) {
    read_end_ = encode_packet(kRequest, kNoop);
    reply_end_ = encode_packet(kReply, kNoop);
  }
  stored_ = encode_packet(kReply, kSet);
  uint8_t get = quiet ? kGetKQ : kGetK;
  for (uint32_t id = 0; id < dataset_.size(); ++id) {
    const std::string& key = dataset_.key(id);
    std::string flags = encode_big_endian(Dataset::flags(id), 4);
    items_.push_back({encode_packet(kRequest, get, id, "", key),
                      encode_packet(kReply, get, id, flags, key, options.value_size),
                      encode_packet(kRequest, kSet, 0, flags + encode_big_endian(options.ttl, 4),
                                    key, options.value_size)});
  }
}

void ProtocolCodec::expect_header(RequestBatch& batch, std::string_view header) const {
  if (!is_binary_) return batch.expect(header);
  batch.expect(header.substr(0, kCasOffset));
  batch.expect_any(kCasSize);
  batch.expect(header.substr(kCasOffset + kCasSize));
}

void ProtocolCodec::add_read(RequestBatch& batch, std::span<const uint32_t> ids) const {
  batch.send(read_start_);
  for (uint32_t id : ids) {
    batch.send(items_[id].read);
    expect_header(batch, items_[id].hit);
    batch.expect(dataset_.value(id));
    batch.expect(value_end_);
  }
  batch.send(read_end_);
  batch.expect(reply_end_);
}

void ProtocolCodec::add_set(RequestBatch& batch, uint32_t id) const {
  batch.send(items_[id].set);
  batch.send(dataset_.value(id));
  batch.send(value_end_);
  expect_header(batch, stored_);
}

}  // namespace mcsidecar::bench
