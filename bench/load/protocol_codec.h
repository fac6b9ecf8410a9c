// Encodes reads and sets in one protocol. Each key's bytes are prepared once, up front.
// A meta or binary multiget is a run of quiet reads closed by a no-op, as client libraries send.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/load/dataset.h"
#include "bench/load/options.h"
#include "bench/load/request_batch.h"

namespace mcsidecar::bench {

class ProtocolCodec {
 public:
  ProtocolCodec(const Options& options, const Dataset& dataset);

  void add_read(RequestBatch& batch, std::span<const uint32_t> ids) const;
  void add_set(RequestBatch& batch, uint32_t id) const;

 private:
  // Each is followed by the value, where there is one.
  struct Item {
    std::string read, hit, set;
  };

  void prepare_text(const Options& options);
  void prepare_meta(const Options& options);
  void prepare_binary(const Options& options);
  void expect_header(RequestBatch& batch, std::string_view header) const;

  const Dataset& dataset_;
  bool is_binary_;
  std::vector<Item> items_;
  std::string read_start_, read_end_, reply_end_, value_end_, stored_;
};

}  // namespace mcsidecar::bench
