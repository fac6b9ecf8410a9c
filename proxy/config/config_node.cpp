#include "proxy/config/config_node.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "proxy/base/format.h"
#include "proxy/config/suggestions.h"

namespace mcsidecar {

bool ConfigNode::is_off() const {
  return !is_map() && !parse_boolean(as_text());
}

const std::string& ConfigNode::as_text() const {
  if (is_null()) throw ConfigError("needs a value");
  if (is_map() || is_list()) {
    throw ConfigError(
        format_string("expected a single value, not a {}; if it is text, put it in quotes",
                      is_map() ? "map" : "list"));
  }
  return node_->text;
}

const std::string& ConfigNode::as_name() const {
  const std::string& text = as_text();
  const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
  if (text.empty() || text.size() > 255 || std::ranges::any_of(text, is_control)) {
    throw ConfigError(
        format_string("{} is not a name of 1 to 255 printable characters", quote_value(text)));
  }
  return text;
}

const std::string& ConfigNode::read_file() const {
  const FileContent& content = files_->read_file(as_text());
  if (!content) throw ConfigError(content.error());
  return *content;
}

size_t ConfigNode::find_choice_index(std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, as_text());
  if (found == names.end()) {
    throw ConfigError(format_string("unknown value {}; {}", quote_value(as_text()),
                                    format_suggestion(as_text(), names)));
  }
  return found - names.begin();
}

void ConfigNode::read_settings(const std::vector<Setting>& settings) const {
  std::vector<std::string_view> keys;
  keys.reserve(settings.size());
  for (const Setting& setting : settings) keys.push_back(setting.key);
  if (!is_map()) {
    throw ConfigError(format_string("expected a map with keys {}", join_strings(keys, ", ")));
  }

  std::set<std::string_view> misspelled_keys;  // These are not also reported as missing.
  for_each_valid_entry([&](const ConfigNode& key, const ConfigNode&) {
    const std::string& name = key.as_text();
    if (std::ranges::contains(keys, name)) return;
    errors_->add(key.position_, format_string("unknown key {}{}; {}", quote_value(name),
                                              format_location(), format_suggestion(name, keys)));
    misspelled_keys.insert(find_closest_match(name, keys));
  });
  for (const Setting& setting : settings) {
    if (const auto value = find(setting.key)) {
      value->try_read(setting.read);
    } else if (setting.is_required && !misspelled_keys.contains(setting.key)) {
      errors_->add(position_,
                   format_string("missing key {}{}", quote_value(setting.key), format_location()));
    }
  }
}

void ConfigNode::for_each_entry(size_t max_count, const EntryReader& read) const {
  if (!is_map()) throw ConfigError("expected a map, with a name for each entry");
  if (node_->children.size() / 2 > max_count) {
    throw ConfigError(format_string("has more than {} entries", max_count));
  }
  for_each_valid_entry([&](const ConfigNode& key, const ConfigNode& value) {
    value.try_read([&](const ConfigNode&) { read(key, value); });
  });
}

void ConfigNode::for_each_item(size_t max_count, const NodeReader& read) const {
  if (!is_list()) return read(*this);
  const size_t item_count = node_->children.size();
  if (item_count > max_count) throw ConfigError(format_string("has more than {} items", max_count));
  for (size_t index = 0; index < item_count && !errors_->has_overflowed(); ++index) {
    get_child_or_self(index).try_read(read);
  }
}

void ConfigNode::for_each_required_item(std::string_view item_name, size_t max_count,
                                        const NodeReader& read) const {
  if (is_list() && node_->children.empty()) {
    throw ConfigError(format_string("needs at least one {}", item_name));
  }
  for_each_item(max_count, read);
}

std::optional<ConfigNode> ConfigNode::find(std::string_view key) const {
  if (!is_map()) return std::nullopt;
  for (size_t index = 0; index < node_->children.size(); index += 2) {
    const YamlNode& candidate = *node_->children[index];
    if (candidate.type == YamlNode::Type::Scalar && candidate.text == key) {
      return make_child(*node_->children[index + 1], candidate.position, format_child_path(key));
    }
  }
  return std::nullopt;
}

ConfigNode ConfigNode::get_child_or_self(size_t index) const {
  if (!is_list() || index >= node_->children.size()) return *this;
  return make_child(*node_->children[index], position_, format_string("{}[{}]", path_, index));
}

void ConfigNode::report_to(ErrorCollector& collector, std::string_view message) const {
  collector.add(position_, format_string("{}{}{}", path_, path_.empty() ? "" : ": ", message));
}

bool ConfigNode::try_read(const NodeReader& read) const {
  const size_t initial_error_count = errors_->count();
  try {
    read(*this);
  } catch (const ConfigError& error) {
    report_error(error.what());
  }
  return errors_->count() == initial_error_count;
}

// Reports and skips duplicate keys, merge keys and keys that are not scalars.
void ConfigNode::for_each_valid_entry(const EntryReader& visit) const {
  const std::vector<const YamlNode*>& children = node_->children;
  std::set<std::string_view> seen_keys;
  for (size_t index = 0; index < children.size() && !errors_->has_overflowed(); index += 2) {
    const ConfigNode key = make_child(*children[index], position_, path_);
    const std::string& name = children[index]->text;
    if (children[index]->type != YamlNode::Type::Scalar) {
      key.report_error("a key must be text");
    } else if (name == "<<") {
      key.report_error("merge keys (<<) are not supported; list each setting explicitly");
    } else if (!seen_keys.insert(name).second) {
      errors_->add(key.position_,
                   format_string("duplicate key {}{}", quote_value(name), format_location()));
    } else {
      visit(key, make_child(*children[index + 1], key.position_, format_child_path(name)));
    }
  }
}

// A null node takes the `fallback` position. The parser positions it at the next token, which may
// be several lines later.
ConfigNode ConfigNode::make_child(const YamlNode& node, SourcePosition fallback,
                                  std::string path) const {
  ConfigNode child(node, *errors_, *files_);
  if (child.is_null()) child.position_ = fallback;
  child.path_ = std::move(path);
  return child;
}

std::string ConfigNode::format_child_path(std::string_view key) const {
  const std::string quoted = quote_value(key);
  const bool is_plain = !key.empty() && quoted.size() == key.size() + 2;
  return format_string("{}{}{}", path_, path_.empty() ? "" : ".", is_plain ? key : quoted);
}

std::string ConfigNode::format_location() const {
  return path_.empty() ? "" : " in " + path_;
}

}  // namespace mcsidecar
