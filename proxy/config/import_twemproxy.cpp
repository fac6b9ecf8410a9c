#include "proxy/config/import_twemproxy.h"

#include <yaml-cpp/yaml.h>

#include "proxy/base/format.h"
#include "proxy/config/loader.h"
#include "proxy/config/sections.h"
#include "proxy/config/suggestions.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxEntries = 4096;

// Removes and returns what follows the last `separator`.
std::optional<std::string> take_last_field(std::string& text, char separator) {
  const size_t index = text.rfind(separator);
  if (index == std::string::npos) return std::nullopt;
  std::string field = text.substr(index + 1);
  text.resize(index);
  return field;
}

// twemproxy writes a socket as a bare path, and IPv6 without brackets.
std::string convert_address(std::string text) {
  if (text.starts_with('/')) return parse_address("unix:" + text).text();
  if (text.find(':') != text.rfind(':') && !text.starts_with('[')) {
    text.insert(text.rfind(':'), "]").insert(0, "[");
  }
  return parse_address(text).text();
}

YAML::Node convert_server(const ConfigNode& value) {
  std::string text = value.as_text();
  const auto name = take_last_field(text, ' ');
  const auto weight = take_last_field(text, ':');
  if (!weight || (!text.starts_with('/') && !text.contains(':'))) {
    throw ConfigError(format_string("{} is not HOST:PORT:WEIGHT [NAME] or /PATH:WEIGHT [NAME]",
                                    quote_value(value.as_text())));
  }
  YAML::Node node;
  node.SetStyle(YAML::EmitterStyle::Flow);
  node["address"] = convert_address(text);
  if (name) node["name"] = *name;
  if (const uint64_t weight_value = parse_integer(*weight, 1, kMaxWeight); weight_value != 1) {
    node["weight"] = weight_value;
  }
  return node;
}

bool is_redis_pool(const ConfigNode& pool) {
  const auto redis = pool.find("redis");
  return redis && parse_boolean(redis->as_text());
}

class PoolImporter {
 public:
  explicit PoolImporter(ErrorCollector& warnings) : warnings_(warnings) {}

  YAML::Node convert_pool(const std::string& name, const ConfigNode& section) {
    placement_["mode"] = "twemproxy";
    section.read_settings({
        {"listen", [&](const ConfigNode& value) { convert_listen(value); }, kRequired},
        {"servers",
         [&](const ConfigNode& value) {
           value.for_each_item(kMaxEntries, [&](const ConfigNode& item) {
             pool_["nodes"].push_back(convert_server(item));
           });
         },
         kRequired},
        {"hash",
         [&](const ConfigNode& value) {
           read_key_hash(value);
           placement_["hash"] = value.as_text();
         }},
        {"distribution", [&](const ConfigNode& value) { convert_distribution(value); }},
        {"hash_tag", [&](const ConfigNode& value) { pool_["hash_tag"] = read_hash_tag(value); }},
        {"timeout",
         [&](const ConfigNode& value) {
           pool_["timeout"] = format_string("{}ms", parse_integer(value.as_text(), 1, 600'000));
         }},
        {"redis", [](const ConfigNode&) {}},
        {"auto_eject_hosts",
         [&](const ConfigNode& value) {
           if (parse_boolean(value.as_text()))
             add_warning(value, "a dead node's keys never move; see `gutter`");
         }},
        make_ignored_setting("server_failure_limit", "the sidecar tracks node health itself"),
        make_ignored_setting("server_retry_timeout", "dead nodes are probed in the background"),
        make_ignored_setting("server_connections",
                             "each worker has one pipelined connection to each node"),
        make_ignored_setting("client_connections", "set `max_connections` to limit clients"),
        make_ignored_setting("preconnect", "the sidecar has no such setting"),
        make_ignored_setting("backlog", "the sidecar has no such setting"),
        make_ignored_setting("tcpkeepalive", "the sidecar has no such setting"),
        make_ignored_setting("reuseport", "the sidecar has no such setting"),
        make_ignored_setting("redis_auth", "it applies only to Redis"),
        make_ignored_setting("redis_db", "it applies only to Redis"),
    });
    if (!section.find("timeout")) {
      add_warning(section, "waiting for a node without limit; the default `timeout` applies");
    }
    placement_.SetStyle(YAML::EmitterStyle::Flow);
    if (!is_random_) pool_["placement"] = placement_;
    config_["pools"][name] = pool_;
    return config_;
  }

  void add_warning(const ConfigNode& setting, std::string_view reason) {
    setting.report_to(warnings_, format_string("not carried over: {}", reason));
  }

 private:
  Setting make_ignored_setting(std::string_view key, std::string_view reason) {
    return {key, [this, reason](const ConfigNode& value) { add_warning(value, reason); }};
  }

  void convert_listen(const ConfigNode& value) {
    std::string text = value.as_text();
    if (text.starts_with('/') && take_last_field(text, ' ')) {
      add_warning(value,
                  "the socket's permissions; any user who can enter its directory can connect");
    }
    config_["listen"] = convert_address(text);
  }

  void convert_distribution(const ConfigNode& value) {
    is_random_ = value.as_choice<bool>({{"ketama", false}, {"modula", false}, {"random", true}});
    if (is_random_)
      return add_warning(value,
                         "`random` does not map a key to one node; native placement is used");
    placement_["distribution"] = value.as_text();
  }

  ErrorCollector& warnings_;
  YAML::Node config_;
  YAML::Node pool_;
  YAML::Node placement_;
  bool is_random_ = false;
};

std::string convert_file(const ConfigNode& root, const std::string& pool_name,
                         ErrorCollector& warnings) {
  PoolImporter importer(warnings);
  std::string yaml;
  bool is_found = false;
  std::vector<std::string_view> other_pool_names;
  root.for_each_entry(kMaxEntries, [&](const ConfigNode& key, const ConfigNode& pool) {
    const std::string& name = key.as_name();
    if (is_redis_pool(pool)) {
      importer.add_warning(pool, "it is a Redis pool");
    } else if (pool_name.empty() ? !is_found : name == pool_name) {
      is_found = true;
      yaml = YAML::Dump(importer.convert_pool(name, pool)) + "\n";
    } else {
      other_pool_names.push_back(name);
      importer.add_warning(
          pool, format_string("it needs its own sidecar; use --pool {}", quote_value(name)));
    }
  });
  if (!is_found && other_pool_names.empty()) throw ConfigError("the file has no memcached pool");
  if (!is_found) {
    throw ConfigError(format_string("no memcached pool {}; {}", quote_value(pool_name),
                                    format_suggestion(pool_name, other_pool_names)));
  }
  return yaml;
}

}  // namespace

std::expected<ImportedConfig, ErrorLines> import_twemproxy(const std::string& path,
                                                           const std::string& pool_name) {
  ErrorCollector errors(path);
  ErrorCollector warnings(path);
  SourceFileCache files;
  std::string yaml;
  if (const FileContent& text = files.read_file(path); !text) {
    errors.add({}, text.error());
  } else if (auto document = parse_yaml(*text, errors)) {
    ConfigNode(document->root(), errors, files).try_read([&](const ConfigNode& root) {
      yaml = convert_file(root, pool_name, warnings);
    });
  }
  if (errors.count() > 0) return std::unexpected(errors.format_lines());

  // twemproxy allows a few things that the sidecar does not, such as one server under two names.
  const ConfigResult config = parse_config(yaml, path + " (as converted)");
  if (!config) return std::unexpected(config.error());

  std::string comments;
  for (const std::string& line : warnings.format_lines()) comments += format_string("# {}\n", line);
  return ImportedConfig{comments + yaml, warnings.format_lines()};
}

}  // namespace mcsidecar
