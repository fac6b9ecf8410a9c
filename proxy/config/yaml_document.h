// A parsed YAML file, as a compact tree. An alias is a second pointer to the anchored node.
//
// parse_yaml() limits the size of the tree with every alias expanded, so a reader that visits each
// path once does a bounded amount of work.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/config/error_collector.h"

namespace mcsidecar {

struct YamlNode {
  enum class Type : uint8_t { Null, Scalar, List, Map };

  Type type = Type::Null;
  SourcePosition position;
  std::string text;                       // For a scalar.
  std::vector<const YamlNode*> children;  // A list's items, or a map's alternating keys and values.
};

// Owns the nodes. Their addresses survive add_node() and a move of the document.
class YamlDocument {
 public:
  YamlDocument() = default;
  YamlDocument(YamlDocument&&) = default;
  YamlDocument& operator=(YamlDocument&&) = default;

  // The first node that is added is the root.
  YamlNode& add_node(YamlNode node) { return nodes_.emplace_back(std::move(node)); }
  YamlNode& root() { return nodes_.front(); }

 private:
  std::deque<YamlNode> nodes_;
};

// Returns nothing if it adds to `errors`. Empty documents before and after the one with content
// are ignored. A tag is an error, unless it is a standard one for the node's type, such as !!str.
std::optional<YamlDocument> parse_yaml(std::string_view source, ErrorCollector& errors);

}  // namespace mcsidecar
