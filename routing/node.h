// One memcached server, as a pool sees it.
//
// Calls other than Gets take effect in submission order. A Get takes effect after all of those that
// were submitted before it, but possibly also after later ones.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/base/time.h"
#include "routing/backend.h"

namespace mcsidecar {

class Node : public CallSink {
 public:
  virtual ~Node() = default;

  // False while it is down or recovering.
  virtual bool is_up() const = 0;
  // The start of the latest outage.
  virtual WallTime down_since() const = 0;
  // Whether it had a connection at any moment since `time`, even while recovering.
  virtual bool was_connected_since(WallTime /*time*/) const { return is_up(); }
  // False if some writes take several round trips, so that later calls can overtake them.
  virtual bool preserves_order() const { return true; }
  // Its item size limit, or SIZE_MAX until it has reported one.
  virtual size_t item_limit() const { return SIZE_MAX; }
  // The keys of the sets and deletes that did not reach it, or nothing if that list overflowed.
  virtual std::optional<std::vector<std::string>> get_pending_invalidations() const {
    return std::vector<std::string>();
  }
};

}  // namespace mcsidecar
