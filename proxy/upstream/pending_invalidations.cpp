#include "proxy/upstream/pending_invalidations.h"

namespace mcsidecar {

namespace {

size_t compute_key_cost(std::string_view key) {
  constexpr size_t kTableOverhead = 80;
  return key.size() + kTableOverhead;
}

}  // namespace

PendingInvalidations::~PendingInvalidations() {
  for (const std::string& key : keys_) budget_.used -= compute_key_cost(key);
  set_pending(false);
}

bool PendingInvalidations::add_key(std::string_view key) {
  if (keys_.contains(key)) return true;
  if (budget_.used + compute_key_cost(key) > budget_.limit) {
    mark_overflowed();
    return false;
  }
  budget_.used += compute_key_cost(key);
  keys_.emplace(key);
  set_pending(true);
  return true;
}

void PendingInvalidations::mark_overflowed() {
  has_overflowed_ = true;
  set_pending(true);
}

std::vector<std::string> PendingInvalidations::take_keys(size_t max_count) {
  std::vector<std::string> taken;
  for (auto key = keys_.begin(); key != keys_.end() && taken.size() < max_count;) {
    taken.push_back(*key);
    budget_.used -= compute_key_cost(*key);
    keys_.erase(key++);
  }
  return taken;
}

void PendingInvalidations::clear_if_empty() {
  if (!keys_.empty() || has_overflowed_) return;
  keys_.rehash(0);
  set_pending(false);
}

std::optional<std::vector<std::string>> PendingInvalidations::get_keys() const {
  if (has_overflowed_) return std::nullopt;
  return std::vector(keys_.begin(), keys_.end());
}

void PendingInvalidations::set_pending(bool has_pending) {
  if (std::exchange(has_pending_, has_pending) == has_pending) return;
  shared_.pending_invalidator_count += has_pending ? 1 : -1;
}

}  // namespace mcsidecar
