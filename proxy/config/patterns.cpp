// Reads the pattern settings of a route.
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "proxy/base/string_util.h"
#include "proxy/config/sections.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxEncryptionKeys = 8;
// More than the 20 digits of the largest counter, which a node must be able to increment.
constexpr uint64_t kMinCompressSize = 64;

// A pattern is `off`, `on` with its defaults, or a map of `settings`, which write to `options`.
template <typename Options>
std::optional<Options> read_pattern(const ConfigNode& section, const Options& options,
                                    const std::vector<Setting>& settings) {
  if (section.is_off()) return std::nullopt;
  if (section.is_map()) section.read_settings(settings);
  return options;
}

JitterOptions::Commands read_jitter_commands(const ConfigNode& list) {
  using Commands = JitterOptions::Commands;
  Commands commands{.set = false};
  list.for_each_required_item("command", 16, [&](const ConfigNode& item) {
    commands.*item.as_choice<bool Commands::*>({{"set", &Commands::set},
                                                {"add", &Commands::add},
                                                {"replace", &Commands::replace},
                                                {"cas", &Commands::cas}}) = true;
  });
  return commands;
}

// No error message includes the file's content.
EncryptOptions::Secret read_encryption_key(const ConfigNode& path) {
  std::string_view text = path.read_file();
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  constexpr size_t kEncodedSize = 44;
  std::array<uint8_t, 33> bytes{};  // EVP_DecodeBlock also writes a byte for the padding.
  if (text.size() != kEncodedSize || text.find('=') != kEncodedSize - 1 ||
      EVP_DecodeBlock(bytes.data(), as_bytes(text), kEncodedSize) != std::ssize(bytes)) {
    throw ConfigError("the file must hold 32 bytes as base64; `openssl rand -base64 32` makes one");
  }
  EncryptOptions::Secret key{};
  std::copy_n(bytes.begin(), key.size(), key.begin());
  return key;
}

}  // namespace

std::optional<JitterOptions> read_ttl_jitter(const ConfigNode& section) {
  using enum JitterOptions::Direction;
  if (!section.is_map() && section.as_text().find_first_of("0123456789") != std::string::npos) {
    return JitterOptions{.by = parse_percentage(section.as_text())};
  }
  JitterOptions jitter;
  const std::vector<Setting> settings{
      {"by", [&](const ConfigNode& value) { jitter.by = parse_percentage(value.as_text()); }},
      {"max",
       [&](const ConfigNode& value) { jitter.max = parse_seconds(value.as_text(), 1s, kMaxTtl); }},
      {"direction",
       [&](const ConfigNode& value) {
         jitter.direction =
             value.as_choice<JitterOptions::Direction>({{"shorten", Shorten}, {"extend", Extend}});
       }},
      {"commands", [&](const ConfigNode& value) { jitter.commands = read_jitter_commands(value); }},
  };
  return read_pattern(section, jitter, settings);
}

std::optional<StampedeOptions> read_stampede(const ConfigNode& section) {
  StampedeOptions stampede;
  const std::vector<Setting> settings{
      {"max_wait",
       [&](const ConfigNode& value) {
         stampede.max_wait = parse_duration(value.as_text(), 1ms, 1min);
       }},
      {"serve_stale",
       [&](const ConfigNode& value) {
         stampede.serve_stale = parse_seconds(value.as_text(), 0s, 24h);
       }},
      {"refresh_early",
       [&](const ConfigNode& value) { stampede.refresh_early = parse_boolean(value.as_text()); }},
      {"reject_stale_fills",
       [&](const ConfigNode& value) {
         stampede.reject_stale_fills = parse_boolean(value.as_text());
       }},
  };
  return read_pattern(section, stampede, settings);
}

std::optional<NearCacheOptions> read_near_cache(const ConfigNode& section) {
  NearCacheOptions cache;
  const std::vector<Setting> settings{
      {"max_age",
       [&](const ConfigNode& value) { cache.max_age = parse_duration(value.as_text(), 1ms, 1h); }},
      {"size",
       [&](const ConfigNode& value) { cache.size = parse_size(value.as_text(), kKiB, 64 * kGiB); }},
  };
  return read_pattern(section, cache, settings);
}

std::optional<NamespaceOptions> read_namespace(const ConfigNode& section) {
  if (section.is_off()) return std::nullopt;
  if (!section.is_map()) throw ConfigError("needs segments, such as {segments: [1, 2]}");
  NamespaceOptions options;
  const auto read_segment = [&](const ConfigNode& item) {
    const uint32_t bit =
        1U << (parse_integer(item.as_text(), 1, NamespaceOptions::kMaxSegment) - 1);
    if ((options.segments & bit) != 0) throw ConfigError("duplicate segment " + item.as_text());
    options.segments |= bit;
  };
  const auto read_segments = [&](const ConfigNode& list) {
    list.for_each_required_item("segment", NamespaceOptions::kMaxSegment, read_segment);
  };
  section.read_settings({{"segments", read_segments, kRequired}});
  return options;
}

std::optional<CompressOptions> read_compress(const ConfigNode& section) {
  CompressOptions compress;
  const std::vector<Setting> settings{
      {"min_size",
       [&](const ConfigNode& value) {
         compress.min_size = parse_size(value.as_text(), kMinCompressSize, kGiB);
       }},
  };
  return read_pattern(section, compress, settings);
}

std::optional<SplitOptions> read_split(const ConfigNode& section) {
  SplitOptions split;
  const std::vector<Setting> settings{
      {"max_size",
       [&](const ConfigNode& value) { split.max_size = parse_size(value.as_text(), kKiB, kGiB); }},
  };
  return read_pattern(section, split, settings);
}

std::optional<EncryptOptions> read_encrypt(const ConfigNode& section) {
  if (section.is_off()) return std::nullopt;
  if (!section.is_map()) throw ConfigError("needs keys: {key_files: [FILE]}");
  EncryptOptions encrypt;
  const auto read_keys = [&](const ConfigNode& list) {
    list.for_each_required_item("file", kMaxEncryptionKeys, [&](const ConfigNode& item) {
      encrypt.keys.push_back(read_encryption_key(item));
    });
  };
  section.read_settings({{"key_files", read_keys, kRequired}});
  return encrypt;
}

}  // namespace mcsidecar
