#include "routing/placement/compatible_placement.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/locale/utf.hpp>
#include <format>
#include <numeric>
#include <stdexcept>
#include <tuple>

#include "proxy/base/format.h"
#include "proxy/base/hash.h"
#include "routing/placement/key_hashes.h"

namespace mcsidecar {
namespace {

using enum PlacementMode;
using Hasher = std::function<uint32_t(std::string_view)>;
using NodeNames = std::vector<std::string>;  // The hashed name of each node, by index.

struct RingPoint {
  uint32_t position;
  NodeIndex node;
};
using RingPoints = std::vector<RingPoint>;

std::string format_ring_name(const NodeOptions& node, PlacementMode mode) {
  if (!node.name.empty()) return node.name;
  const Address& address = node.address;
  const bool is_libmemcached = mode == LibmemcachedKetama || mode == LibmemcachedKetamaWeighted;
  if (address.is_unix()) {
    return address.path + (mode == Twemproxy ? ":" : is_libmemcached ? ":0" : "");
  }
  if (address.port == kMemcachedPort && (mode == Twemproxy || is_libmemcached)) return address.host;
  return format_string("{}:{}", address.host, address.port);
}

std::vector<NodeIndex> get_listed_order(const PoolOptions& pool) {
  if (!pool.placement.listing.empty()) return pool.placement.listing;
  std::vector<NodeIndex> order(pool.nodes.size());
  std::iota(order.begin(), order.end(), NodeIndex{0});
  return order;
}

std::vector<NodeIndex> get_twemproxy_order(const PoolOptions& pool, const NodeNames& names) {
  std::vector<NodeIndex> order = get_listed_order(pool);
  std::ranges::sort(order, {},
                    [&](NodeIndex node) { return std::pair(names[node].size(), names[node]); });
  return order;
}

Locator make_modulo_locator(const PoolOptions& pool, Hasher hash) {
  return [count = pool.nodes.size(), hash = std::move(hash)](std::string_view key) {
    return static_cast<NodeIndex>(hash(key) % count);
  };
}

// Each node owns `weight` consecutive values of the hash modulo the total weight.
Locator make_weighted_modulo_locator(const PoolOptions& pool, std::vector<NodeIndex> order,
                                     KeyHasher hash) {
  std::vector<uint64_t> cumulative_weights;
  cumulative_weights.reserve(order.size());
  uint64_t total_weight = 0;
  for (const NodeIndex node : order)
    cumulative_weights.push_back(total_weight += pool.nodes[node].weight);
  return [order = std::move(order), cumulative_weights = std::move(cumulative_weights),
          hash](std::string_view key) {
    return order[std::ranges::upper_bound(cumulative_weights,
                                          hash(key) % cumulative_weights.back()) -
                 cumulative_weights.begin()];
  };
}

// The number of MD5 digests for a node. The reference implementations round to single precision at
// each step, so for some pools with equal weights the result is 39 instead of 40.
unsigned compute_digest_count(uint32_t weight, uint64_t total_weight, size_t node_count) {
  const float share = static_cast<float>(weight) / static_cast<float>(total_weight);
  return static_cast<unsigned>(share * 160 / 4 * static_cast<float>(node_count));
}

RingPoints make_md5_points(const PoolOptions& pool, const NodeNames& names, bool is_weighted) {
  const uint64_t total_weight = sum_weights(pool);
  RingPoints points;
  for (const NodeIndex node : get_listed_order(pool)) {
    const unsigned digest_count =
        is_weighted ? compute_digest_count(pool.nodes[node].weight, total_weight, names.size())
                    : 40;
    for (unsigned i = 0; i < digest_count; ++i) {
      for (const uint32_t word : compute_md5_words(format_string("{}-{}", names[node], i))) {
        points.push_back({word, node});
      }
    }
  }
  return points;
}

RingPoints make_key_hash_points(const PoolOptions& pool, const NodeNames& names, KeyHasher hash) {
  RingPoints points;
  for (const NodeIndex node : get_listed_order(pool)) {
    for (int i = 0; i < 100; ++i) {
      points.push_back({hash(format_string("{}-{}", names[node], i)), node});
    }
  }
  return points;
}

// A key maps to the first point at or after its hash. `later_node_wins` breaks ties between points
// at the same position, which occur in large pools.
Locator make_ketama_locator(RingPoints points, KeyHasher hash, bool later_node_wins = false) {
  std::ranges::sort(points, {}, [&](RingPoint point) {
    return std::pair(point.position, later_node_wins ? -int{point.node} : int{point.node});
  });
  return [points = std::move(points), hash](std::string_view key) {
    const auto found = std::ranges::lower_bound(points, hash(key), {}, &RingPoint::position);
    return (found == points.end() ? points.front() : *found).node;
  };
}

// Unlike ketama, Dalli maps a key to the last point at or before its hash.
Locator make_dalli_locator(const PoolOptions& pool, const NodeNames& names) {
  const uint64_t total_weight = sum_weights(pool);
  RingPoints points;
  for (const NodeIndex node : get_listed_order(pool)) {
    const uint64_t count = names.size() * 160 * pool.nodes[node].weight / total_weight;
    for (uint64_t i = 0; i < count; ++i) {
      points.push_back({compute_sha1_first_word(format_string("{}:{}", names[node], i)), node});
    }
  }
  std::ranges::sort(points, {},
                    [](RingPoint point) { return std::pair(point.position, point.node); });
  return [points = std::move(points)](std::string_view key) {
    const uint32_t hash = KeyHasher{KeyHash::Crc32a}(key);
    const auto after = std::ranges::upper_bound(points, hash, {}, &RingPoint::position);
    return std::prev(after == points.begin() ? points.end() : after)->node;
  };
}

// A client's string type cannot produce invalid UTF-8, so for such input any deterministic sequence
// of code points is correct.
template <typename Visit>
void for_each_code_point(std::string_view text, Visit visit) {
  for (auto position = text.begin(); position != text.end();) {
    visit(boost::locale::utf::utf_traits<char>::decode(position, text.end()));
  }
}

uint32_t compute_java_string_hash(std::string_view key) {
  uint32_t hash = 0;
  for_each_code_point(key, [&](uint32_t code) {
    std::array<char16_t, 2> units{};
    const char16_t* end = boost::locale::utf::utf_traits<char16_t>::encode(code, units.data());
    for (const char16_t* unit = units.data(); unit != end; ++unit) hash = hash * 31 + *unit;
  });
  return hash;
}

using TextBuffer = boost::container::small_vector<char, 2048>;

// Appends Python's repr() of `key` as a `bytes` object. pymemcache rejects whitespace in a key, so
// the escapes \t, \n and \r are not needed.
void append_python_bytes(std::string_view key, TextBuffer& out) {
  const auto key_contains = [&](char c) { return key.contains(c); };
  const char delimiter = key_contains('\'') && !key_contains('"') ? '"' : '\'';
  out.push_back('b');
  out.push_back(delimiter);
  for (const char c : key) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte >= 0x7F) {
      std::format_to(std::back_inserter(out), "\\x{:02x}", byte);
      continue;
    }
    if (c == delimiter || c == '\\') out.push_back('\\');
    out.push_back(c);
  }
  out.push_back(delimiter);
}

// pymemcache hashes the low byte of each character.
void append_python_text(std::string_view text, TextBuffer& out) {
  for_each_code_point(text, [&](uint32_t code) { out.push_back(static_cast<char>(code)); });
}

Locator make_pymemcache_locator(NodeNames names, bool bytes_keys) {
  return [names = std::move(names), bytes_keys](std::string_view key) {
    TextBuffer suffix;
    suffix.push_back('-');
    (bytes_keys ? append_python_bytes : append_python_text)(key, suffix);
    size_t best_node = 0;
    uint32_t best_score = 0;
    TextBuffer text;
    for (size_t node = 0; node < names.size(); ++node) {
      text.clear();
      append_python_text(names[node], text);
      text.insert(text.end(), suffix.begin(), suffix.end());
      const uint32_t score = murmur3({text.data(), text.size()}, 0);
      if (std::tie(score, names[node]) >= std::tie(best_score, names[best_node])) {
        best_node = node;
        best_score = score;
      }
    }
    return static_cast<NodeIndex>(best_node);
  };
}

// Lamping and Veach's jump consistent hash.
Locator make_jump_hash_locator(size_t node_count) {
  return [node_count](std::string_view key) {
    uint64_t state = hash_bytes(key);
    uint64_t node = 0;
    while (true) {
      state = state * 2862933555777941757 + 1;
      const double stride = 0x1p31 / static_cast<double>((state >> 33) + 1);
      const auto next = static_cast<uint64_t>(static_cast<double>(node + 1) * stride);
      if (next >= node_count) return static_cast<NodeIndex>(node);
      node = next;
    }
  };
}

}  // namespace

Locator make_compatible_locator(const PoolOptions& pool) {
  const PlacementOptions& options = pool.placement;
  const auto make_hasher = [&](KeyHash default_hash) {
    return KeyHasher{options.hash.value_or(default_hash), options.signed_chars};
  };
  const bool has_weights = sum_weights(pool) > pool.nodes.size();
  NodeNames names;
  for (const NodeOptions& node : pool.nodes) names.push_back(format_ring_name(node, options.mode));

  switch (options.mode) {
    case Twemproxy: {
      const KeyHasher hash = make_hasher(KeyHash::Fnv1a64);
      if (options.modula)
        return make_weighted_modulo_locator(pool, get_twemproxy_order(pool, names), hash);
      return make_ketama_locator(make_md5_points(pool, names, true), hash);
    }
    case Libmemcached: return make_modulo_locator(pool, make_hasher(KeyHash::OneAtATime));
    case LibmemcachedKetama: {
      // Any weight above 1 makes libmemcached switch rings, but not key hashes.
      const KeyHasher hash = make_hasher(KeyHash::OneAtATime);
      return make_ketama_locator(has_weights ? make_md5_points(pool, names, true)
                                             : make_key_hash_points(pool, names, hash),
                                 hash);
    }
    case LibmemcachedKetamaWeighted:
      return make_ketama_locator(make_md5_points(pool, names, true), make_hasher(KeyHash::Md5));
    case Spymemcached: return make_modulo_locator(pool, compute_java_string_hash);
    case SpymemcachedKetama:
      return make_ketama_locator(make_md5_points(pool, names, has_weights), {KeyHash::Md5},
                                 /*later_node_wins=*/true);
    case Gomemcache:
      return make_weighted_modulo_locator(pool, get_listed_order(pool), {KeyHash::Crc32a});
    case Pymemcache: return make_pymemcache_locator(std::move(names), options.bytes_keys);
    case Dalli: return make_dalli_locator(pool, names);
    case MemcachedProxy: return make_jump_hash_locator(pool.nodes.size());
    case Native: break;
  }
  throw std::logic_error("native placement has no locator");
}

}  // namespace mcsidecar
