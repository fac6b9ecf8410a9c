#include "proxy/worker/shared_state.h"

namespace mcsidecar {

void SharedNodeState::raise_watermark(uint64_t incarnation_id, uint64_t cas) {
  const std::lock_guard lock(mutex_);
  watermark_ = incarnation_id == incarnation_id_ ? std::max(watermark(), cas) : cas;
  incarnation_id_ = incarnation_id;
}

ClientTotals SharedState::get_totals() const {
  ClientTotals sums{};
  for (const ClientCounters& worker : counters_) {
    for (size_t stat = 0; stat < sums.size(); ++stat) sums[stat] += worker.counts[stat].value();
  }
  return sums;
}

ClientTotals SharedState::get_totals_since_reset() const {
  const std::lock_guard lock(mutex_);
  ClientTotals sums = get_totals();
  for (size_t stat = 0; stat < sums.size(); ++stat) sums[stat] -= totals_at_reset_[stat];
  return sums;
}

void SharedState::reset_totals() {
  const std::lock_guard lock(mutex_);
  totals_at_reset_ = get_totals();
}

ReloadStatus SharedState::reload_status() const {
  const std::lock_guard lock(mutex_);
  return reload_status_;
}

void SharedState::set_reload_status(ReloadStatus status) {
  const std::lock_guard lock(mutex_);
  reload_status_ = std::move(status);
}

DiscoveryStatuses SharedState::discovery() const {
  const std::lock_guard lock(mutex_);
  return discovery_;
}

void SharedState::set_discovery(DiscoveryStatuses statuses) {
  const std::lock_guard lock(mutex_);
  discovery_ = std::move(statuses);
}

std::shared_ptr<SharedNodeState> SharedState::get_node_state(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (auto existing = nodes_[address].lock()) return existing;
  std::erase_if(nodes_, [](const auto& entry) { return entry.second.expired(); });
  auto state = std::make_shared<SharedNodeState>();
  nodes_[address] = state;
  return state;
}

}  // namespace mcsidecar
