#include "proxy/config/loader.h"

#include "proxy/config/sections.h"
#include "proxy/config/validation.h"

namespace mcsidecar {
namespace {

using enum YamlNode::Type;

YamlNode& add_command_line_node(YamlDocument& document, YamlNode::Type type,
                                std::string text = {}) {
  return document.add_node({type, kCommandLinePosition, std::move(text)});
}

YamlNode& add_command_line_list(YamlDocument& document, const std::vector<std::string>& items) {
  YamlNode& list = add_command_line_node(document, List);
  for (const std::string& item : items) {
    list.children.push_back(&add_command_line_node(document, Scalar, item));
  }
  return list;
}

// Replaces the pointer, not the old value, which an alias elsewhere may refer to.
void set_entry(YamlDocument& document, YamlNode& map, const char* key, const YamlNode& value) {
  for (size_t index = 0; index < map.children.size(); index += 2) {
    if (map.children[index]->text != key) continue;
    map.children[index + 1] = &value;
    return;
  }
  map.children.insert(map.children.end(), {&add_command_line_node(document, Scalar, key), &value});
}

void apply_overrides(YamlDocument& document, const ConfigOverrides& overrides) {
  const auto set = [&](const char* key, const YamlNode& value) {
    set_entry(document, document.root(), key, value);
  };
  if (!overrides.listen.empty()) set("listen", add_command_line_list(document, overrides.listen));
  if (!overrides.admin.empty()) set("admin", add_command_line_list(document, overrides.admin));
  if (!overrides.zone.empty()) set("zone", add_command_line_node(document, Scalar, overrides.zone));
  if (overrides.allow_unauthenticated) {
    set("allow_unauthenticated", add_command_line_node(document, Scalar, "true"));
  }
}

// The node at `path` or, if the file omits that setting, its nearest ancestor.
ConfigNode find_setting(ConfigNode node, const SettingPath& path) {
  for (const auto& segment : path) {
    node = std::visit([&](const auto& child) { return node.get_child_or_self(child); }, segment);
  }
  return node;
}

ConfigResult read_document(YamlDocument& document, const ConfigOverrides& overrides,
                           ErrorCollector& errors, SourceFileCache& files) {
  if (document.root().type != Map) {
    errors.add({}, "expected a map of settings, with at least \"pools\"");
    return std::unexpected(errors.format_lines());
  }
  apply_overrides(document, overrides);
  const ConfigNode root(document.root(), errors, files);
  Config config;
  read_top_level(root, config);
  if (const auto validation = validate_config(config); !validation) {
    for (const auto& [path, message] : validation.error()) {
      find_setting(root, path).report_error(message);
    }
  }
  if (errors.count() > 0) return std::unexpected(errors.format_lines());
  return config;
}

ConfigResult read_text(const FileContent& text, const std::string& file_name,
                       const ConfigOverrides& overrides, SourceFileCache& files) {
  ErrorCollector errors(file_name);
  if (!text) {
    errors.add({}, text.error());
  } else if (auto document = parse_yaml(*text, errors)) {
    return read_document(*document, overrides, errors, files);
  }
  return std::unexpected(errors.format_lines());
}

}  // namespace

LoadResult load_config(const std::string& path, const ConfigOverrides& overrides) {
  SourceFileCache files;
  ConfigResult config = read_text(files.read_file(path), path, overrides, files);
  return {std::move(config), files.files()};
}

ConfigResult parse_config(const std::string& text, const std::string& file_name,
                          const ConfigOverrides& overrides) {
  SourceFileCache files;
  return read_text(text, file_name, overrides, files);
}

ConfigResult make_config_for_nodes(const std::vector<std::string>& nodes,
                                   const ConfigOverrides& overrides) {
  YamlDocument document;
  YamlNode* map = &add_command_line_node(document, Map);
  for (const char* key : {"pools", "main"}) {
    YamlNode& child = add_command_line_node(document, Map);
    set_entry(document, *map, key, child);
    map = &child;
  }
  set_entry(document, *map, "nodes", add_command_line_list(document, nodes));
  ErrorCollector errors("command line");
  SourceFileCache files;
  return read_document(document, overrides, errors, files);
}

}  // namespace mcsidecar
