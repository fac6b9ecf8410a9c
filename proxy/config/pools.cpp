// Reads the `pools` section.
#include <map>
#include <set>

#include "proxy/base/format.h"
#include "proxy/config/sections.h"
#include "routing/placement/placement.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxPools = 256;
// Each node of each pool costs every worker a connection, and an alias repeats a whole list.
constexpr size_t kMaxTotalNodes = 4 * kMaxNodes;

void read_node(const ConfigNode& section, NodeOptions& node) {
  const NodeReader read_address = [&](const ConfigNode& value) {
    node.address = parse_address(value.as_text());
  };
  if (!section.is_map()) return read_address(section);
  section.read_settings({
      {"address", read_address, kRequired},
      {"name", [&](const ConfigNode& value) { node.name = value.as_name(); }},
      {"weight",
       [&](const ConfigNode& value) {
         node.weight = parse_integer(value.as_text(), 1, kMaxWeight);
       }},
      {"zone", [&](const ConfigNode& value) { node.zone = value.as_name(); }},
  });
}

void read_nodes(const ConfigNode& section, PoolOptions& pool) {
  std::map<std::string, NodeIndex> index_by_address;
  std::set<std::string> labels;
  std::vector<NodeIndex> listing;
  section.for_each_required_item("node", kMaxNodes, [&](const ConfigNode& item) {
    NodeOptions& node = pool.nodes.emplace_back();
    if (!item.try_read([&](const ConfigNode& value) { read_node(value, node); })) return;
    const auto [first, is_new] = index_by_address.emplace(
        node.address.text(), static_cast<NodeIndex>(pool.nodes.size() - 1));
    listing.push_back(first->second);
    if (is_new) {
      if (labels.insert(node.label()).second) return;
      item.get_child_or_self("name").report_error(
          format_string("duplicate node name {}", quote_value(node.label())));
    } else if (pool.placement.mode == PlacementMode::Gomemcache &&
               pool.nodes[first->second] == node) {
      pool.nodes.pop_back();  // gomemcache weights a server by repeating it.
    } else {
      item.get_child_or_self("address").report_error(
          format_string("duplicate node {}", quote_value(node.address.text())));
    }
  });
  if (listing.size() > pool.nodes.size()) pool.placement.listing = listing;
}

void read_pool(const ConfigNode& section, std::span<const PoolOptions> earlier_pools,
               PoolOptions& pool) {
  section.read_settings({
      {"placement", [&](const ConfigNode& value) { read_placement(value, pool.placement); }},
      {"hash_tag",
       [&](const ConfigNode& value) { pool.placement.hash_tag = read_hash_tag(value); }},
      {"nodes", [&](const ConfigNode& value) { read_nodes(value, pool); },
       !section.find("discover")},
      {"discover",
       [&](const ConfigNode& value) {
         if (section.find("nodes")) throw ConfigError("a pool has nodes or discover, not both");
         read_discover(value, pool);
       }},
      {"handover", [&](const ConfigNode& value) { read_handover(value, pool); }},
      {"timeout",
       [&](const ConfigNode& value) {
         pool.timeout = parse_duration(value.as_text(), 1ms, 10min);
       }},
      {"tls",
       [&](const ConfigNode& value) { pool.security.tls = read_node_tls(value, earlier_pools); }},
      {"auth", [&](const ConfigNode& value) { read_node_auth(value, pool.security); }},
      {"gutter", [&](const ConfigNode& value) { pool.gutter = value.as_name(); }},
      {"gutter_ttl",
       [&](const ConfigNode& value) {
         pool.gutter_ttl = parse_seconds(value.as_text(), 1s, kMaxTtl);
       }},
  });
}

}  // namespace

void read_pools(const ConfigNode& section, std::vector<PoolOptions>& pools) {
  size_t total_node_count = 0;
  section.for_each_entry(kMaxPools, [&](const ConfigNode& name, const ConfigNode& value) {
    PoolOptions& pool = pools.emplace_back(PoolOptions{.name = name.as_name()});
    if (total_node_count > kMaxTotalNodes) return;
    read_pool(value, std::span(pools).first(pools.size() - 1), pool);
    total_node_count += std::max(pool.nodes.size(), pool.placement.listing.size());
  });
  if (pools.empty()) throw ConfigError("needs at least one pool");
  if (total_node_count > kMaxTotalNodes) {
    throw ConfigError(format_string("the pools list more than {} nodes in total", kMaxTotalNodes));
  }
}

}  // namespace mcsidecar
