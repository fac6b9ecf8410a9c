// The keys of the sets and deletes that did not reach one node, which are deleted there when it
// returns. A worker's nodes share one budget, `journal_size`. Past it, a node's set is marked as
// overflowed.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proxy/worker/shared_state.h"

namespace mcsidecar {

struct InvalidationBudget {
  size_t limit = 0;
  size_t used = 0;
};

class PendingInvalidations {
 public:
  PendingInvalidations(InvalidationBudget& budget, SharedNodeState& shared)
      : budget_(budget), shared_(shared) {}
  ~PendingInvalidations();
  PendingInvalidations(const PendingInvalidations&) = delete;
  PendingInvalidations& operator=(const PendingInvalidations&) = delete;

  // Returns false, and marks the set as overflowed, if the budget is exhausted.
  bool add_key(std::string_view key);
  void mark_overflowed();

  // These remove keys or the overflow mark, but has_pending() stays true until clear_if_empty().
  // Add back whatever could not be delivered before calling that.
  std::vector<std::string> take_keys(size_t max_count);
  bool take_overflow() { return std::exchange(has_overflowed_, false); }
  void clear_if_empty();

  // Returns nothing if the set has overflowed.
  std::optional<std::vector<std::string>> get_keys() const;
  bool has_pending() const { return has_pending_; }
  bool has_overflowed() const { return has_overflowed_; }
  size_t size() const { return keys_.size(); }

 private:
  struct KeyHasher {
    using is_transparent = void;
    size_t operator()(std::string_view key) const { return hash_bytes(key); }
  };

  void set_pending(bool has_pending);

  InvalidationBudget& budget_;
  SharedNodeState& shared_;
  boost::unordered_flat_set<std::string, KeyHasher, std::equal_to<>> keys_;
  bool has_overflowed_ = false;
  bool has_pending_ = false;
};

}  // namespace mcsidecar
