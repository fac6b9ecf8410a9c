// A trie for longest-prefix matching. Lookup cost depends on the key, not on the prefix count.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mcsidecar {

template <typename T>
class PrefixTree {
 public:
  // `value` must outlive the tree.
  void add(std::string_view prefix, T& value) {
    size_t index = 0;
    for (const char byte : prefix) {
      size_t edge = nodes_[index].bytes.find(byte);
      if (edge == std::string::npos) {
        edge = nodes_[index].bytes.size();
        nodes_[index].bytes.push_back(byte);
        nodes_[index].children.push_back(static_cast<uint32_t>(nodes_.size()));
        nodes_.emplace_back();
      }
      index = nodes_[index].children[edge];
    }
    nodes_[index].value = &value;
  }

  // Null if no prefix matches.
  T* find(std::string_view key) const {
    const TrieNode* node = nodes_.data();
    T* longest = node->value;
    if (node->bytes.empty()) return longest;
    for (const char byte : key) {
      size_t edge = 0;
      while (edge < node->bytes.size() && node->bytes[edge] != byte) ++edge;
      if (edge == node->bytes.size()) break;
      node = &nodes_[node->children[edge]];
      if (node->value != nullptr) longest = node->value;
    }
    return longest;
  }

 private:
  struct TrieNode {
    std::string bytes;
    std::vector<uint32_t> children;
    T* value = nullptr;
  };

  std::vector<TrieNode> nodes_{1};
};

}  // namespace mcsidecar
