// Strict, typed access to a YAML document, which reports every error with its position and path.
//
// ConfigNode::read_settings() reads a map with one Setting for each key. A reader reports an error
// by throwing ConfigError, which skips that one setting, or by calling report_error().
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proxy/config/error_collector.h"
#include "proxy/config/scalars.h"
#include "proxy/config/source_file.h"
#include "proxy/config/yaml_document.h"

namespace mcsidecar {

class ConfigNode;
using NodeReader = std::function<void(const ConfigNode&)>;
using EntryReader = std::function<void(const ConfigNode& key, const ConfigNode& value)>;

struct Setting {
  std::string_view key;
  NodeReader read;
  bool is_required = false;
};

inline constexpr bool kRequired = true;

// A view of a YamlNode. The accessors throw ConfigError if the node has the wrong type.
class ConfigNode {
 public:
  // `root`, `errors` and `files` must outlive this node and those derived from it.
  ConfigNode(const YamlNode& root, ErrorCollector& errors, SourceFileCache& files)
      : node_(&root), position_(root.position), errors_(&errors), files_(&files) {}

  bool is_map() const { return node_->type == YamlNode::Type::Map; }
  bool is_list() const { return node_->type == YamlNode::Type::List; }
  bool is_null() const { return node_->type == YamlNode::Type::Null; }
  // For a setting that is `on`, `off` or a map.
  bool is_off() const;

  const std::string& as_text() const;
  // Text of 1 to 255 bytes without control characters.
  const std::string& as_name() const;
  // The content of the file that this node names. A change to that file triggers a reload.
  const std::string& read_file() const;

  // The value that `choices` pairs with this node's text.
  template <typename T>
  T as_choice(std::initializer_list<std::pair<std::string_view, T>> choices) const {
    std::vector<std::string_view> names;
    for (const auto& choice : choices) names.push_back(choice.first);
    return std::data(choices)[find_choice_index(names)].second;
  }

  // Calls the readers in the order of `settings`, not of the file, so each may depend on the
  // earlier ones. Reports unknown, duplicate and missing keys.
  void read_settings(const std::vector<Setting>& settings) const;
  // For a map whose keys the user chooses.
  void for_each_entry(size_t max_count, const EntryReader& read) const;
  // A node that is not a list is treated as a list of one item.
  void for_each_item(size_t max_count, const NodeReader& read) const;
  // The same, but an empty list is an error: "needs at least one `item_name`".
  void for_each_required_item(std::string_view item_name, size_t max_count,
                              const NodeReader& read) const;

  std::optional<ConfigNode> find(std::string_view key) const;
  // These return this node if there is no such child, as the best position for an error about it.
  ConfigNode get_child_or_self(std::string_view key) const { return find(key).value_or(*this); }
  ConfigNode get_child_or_self(size_t index) const;

  void report_error(std::string_view message) const { report_to(*errors_, message); }
  void report_to(ErrorCollector& collector, std::string_view message) const;
  // Calls `read` and reports any ConfigError at this node. Returns true if no error was added.
  bool try_read(const NodeReader& read) const;

 private:
  size_t find_choice_index(std::span<const std::string_view> names) const;
  void for_each_valid_entry(const EntryReader& visit) const;
  ConfigNode make_child(const YamlNode& node, SourcePosition fallback, std::string path) const;
  std::string format_child_path(std::string_view key) const;
  std::string format_location() const;

  const YamlNode* node_;
  SourcePosition position_;
  std::string path_;  // Such as "routes[0].prefix". Empty for the root.
  ErrorCollector* errors_;
  SourceFileCache* files_;
};

}  // namespace mcsidecar
