#include "routing/membership/membership_record.h"

#include <algorithm>
#include <set>

#include "proxy/base/format.h"
#include "proxy/base/string_util.h"
#include "routing/placement/placement.h"

namespace mcsidecar {

namespace {

constexpr std::string_view kHeaderLine = "mcsidecar handover 1";
constexpr uint32_t kMaxWeight = 1'000'000;

auto get_identity(const NodeOptions& node) {
  return std::pair(node.label(), node.weight);
}

bool is_earlier(const MembershipEpoch& left, const MembershipEpoch& right) {
  const auto get_times = [](const MembershipEpoch& epoch) {
    return std::tie(epoch.start_time, epoch.end_time, epoch.announce_time);
  };
  if (get_times(left) != get_times(right)) return get_times(left) < get_times(right);
  return std::ranges::lexicographical_compare(left.members.nodes, right.members.nodes, {},
                                              get_identity, get_identity);
}

bool parse_time(std::string_view& line, RecordTime& time) {
  constexpr int64_t kYear2200 = 7'258'118'400'000;
  const int64_t count = parse_number<int64_t>(take_field(line, '\t')).value_or(-1);
  time = RecordTime(std::chrono::milliseconds(count));
  return count >= 0 && count < kYear2200;
}

bool parse_node(std::string_view line, NodeOptions& node) {
  node.address.host = take_field(line, '\t');
  node.address.port = parse_number<uint16_t>(take_field(line, '\t')).value_or(0);
  node.weight = parse_number<uint32_t>(take_field(line, '\t')).value_or(0);
  node.name = take_field(line, '\t');
  node.zone = take_field(line, '\t');
  node.address.path = line;
  constexpr size_t kMaxPathSize = 107;
  const bool is_valid_address = node.address.is_unix()
                                    ? line.size() <= kMaxPathSize
                                    : node.address.port != 0 && !node.address.host.empty();
  return is_valid_address && node.weight >= 1 && node.weight <= kMaxWeight;
}

bool parse_record_line(std::string_view line, std::vector<MembershipEpoch>& epochs) {
  const std::string_view kind = take_field(line, '\t');
  if (kind == "step") {
    MembershipEpoch& epoch = epochs.emplace_back();
    return parse_time(line, epoch.announce_time) && parse_time(line, epoch.start_time) &&
           parse_time(line, epoch.end_time) && epochs.size() <= MembershipRecord::kMaxEpochs;
  }
  if (epochs.empty()) return false;
  NodeSet& members = epochs.back().members;
  if (kind == "node") return parse_node(line, members.nodes.emplace_back());
  while (kind == "listing" && !line.empty()) {
    members.listing.push_back(parse_number<uint16_t>(take_field(line, '\t')).value_or(UINT16_MAX));
    if (members.listing.back() >= members.nodes.size()) return false;
  }
  return kind == "listing";
}

bool is_valid_for_pool(const NodeSet& members, const PoolOptions& pool) {
  std::set<std::string> labels;
  uint64_t weight = 0;
  for (const NodeOptions& node : members.nodes) {
    labels.insert(node.label());
    weight += node.weight;
  }
  return !labels.empty() && labels.size() == members.nodes.size() && labels.size() <= kMaxNodes &&
         (pool.placement.mode != PlacementMode::Native || weight <= kMaxNativeWeight);
}

}  // namespace

NodeSet NodeSet::from_pool(const PoolOptions& pool) {
  NodeSet members{pool.nodes, pool.placement.listing};
  if (pool.placement.mode == PlacementMode::Native) {
    std::ranges::sort(members.nodes, {}, &NodeOptions::label);
  }
  return members;
}

bool NodeSet::operator==(const NodeSet& other) const {
  return listing == other.listing &&
         std::ranges::equal(nodes, other.nodes, {}, get_identity, get_identity);
}

bool NodeSet::includes(const NodeSet& other) const {
  std::set<std::string> labels;
  for (const NodeOptions& node : nodes) labels.insert(node.label());
  return std::ranges::all_of(
      other.nodes, [&](const NodeOptions& node) { return labels.contains(node.label()); });
}

std::optional<MembershipRecord> MembershipRecord::decode(std::string_view text,
                                                         const PoolOptions& pool) {
  MembershipRecord record;
  if (take_line(text) != kHeaderLine || !text.ends_with('\n')) return std::nullopt;
  while (!text.empty()) {
    if (!parse_record_line(take_line(text), record.epochs)) return std::nullopt;
  }
  const auto is_valid_epoch = [&](const MembershipEpoch& epoch) {
    return is_valid_for_pool(epoch.members, pool);
  };
  if (!std::ranges::all_of(record.epochs, is_valid_epoch)) return std::nullopt;
  record.merge({});
  return record;
}

std::string MembershipRecord::encode() const {
  const auto to_milliseconds = [](RecordTime time) { return time.time_since_epoch().count(); };
  std::string text = format_string("{}\n", kHeaderLine);
  for (const MembershipEpoch& epoch : epochs) {
    text += format_string("step\t{}\t{}\t{}\n", to_milliseconds(epoch.announce_time),
                          to_milliseconds(epoch.start_time), to_milliseconds(epoch.end_time));
    for (const NodeOptions& node : epoch.members.nodes) {
      text += format_string("node\t{}\t{}\t{}\t{}\t{}\t{}\n", node.address.host, node.address.port,
                            node.weight, node.name, node.zone, node.address.path);
    }
    if (epoch.members.listing.empty()) continue;
    text += format_string("listing\t{}\n", join_strings(epoch.members.listing, "\t"));
  }
  return text;
}

void MembershipRecord::merge(const MembershipRecord& other) {
  epochs.insert(epochs.end(), other.epochs.begin(), other.epochs.end());
  std::ranges::sort(epochs, is_earlier);
  epochs.erase(std::ranges::unique(epochs, {}, &MembershipEpoch::members).begin(), epochs.end());
}

void MembershipRecord::prune(WallTime now) {
  size_t first = epochs.size() - std::min(epochs.size(), kMaxEpochs);
  for (size_t index = first; index < epochs.size(); ++index) {
    const bool is_last = index + 1 == epochs.size();
    const WallTime cutoff_time =
        is_last ? now : std::min<WallTime>(now, epochs[index + 1].announce_time);
    if (epochs[index].end_time <= cutoff_time) first = index;
  }
  epochs.erase(epochs.begin(), epochs.begin() + static_cast<ptrdiff_t>(first));
}

bool MembershipRecord::append(NodeSet members, const HandoverOptions& options, WallTime now) {
  if (epochs.size() == kMaxEpochs && now < epochs[1].start_time) return false;
  const auto floor = [](WallTime time) {
    return std::chrono::floor<std::chrono::milliseconds>(time);
  };
  const RecordTime start_time = std::max(floor(now + options.lead), epochs.back().start_time + 1ms);
  epochs.push_back(
      {floor(now), start_time, floor(start_time + options.window), std::move(members)});
  prune(now);
  return true;
}

}  // namespace mcsidecar
