// Reads a pool's `placement` and `hash_tag` settings.
#include <algorithm>

#include "proxy/base/format.h"
#include "proxy/config/sections.h"

namespace mcsidecar {
namespace {

using enum PlacementMode;

PlacementMode read_placement_mode(const ConfigNode& value) {
  return value.as_choice<PlacementMode>({
      {"native", Native},
      {"twemproxy", Twemproxy},
      {"libmemcached", Libmemcached},
      {"libmemcached-ketama", LibmemcachedKetama},
      {"libmemcached-ketama-weighted", LibmemcachedKetamaWeighted},
      {"spymemcached", Spymemcached},
      {"spymemcached-ketama", SpymemcachedKetama},
      {"gomemcache", Gomemcache},
      {"pymemcache", Pymemcache},
      {"dalli", Dalli},
      {"memcached-proxy", MemcachedProxy},
  });
}

}  // namespace

KeyHash read_key_hash(const ConfigNode& value) {
  using enum KeyHash;
  return value.as_choice<KeyHash>({
      {"one_at_a_time", OneAtATime},
      {"md5", Md5},
      {"crc16", Crc16},
      {"crc32", Crc32},
      {"crc32a", Crc32a},
      {"fnv1_64", Fnv1x64},
      {"fnv1a_64", Fnv1a64},
      {"fnv1_32", Fnv1x32},
      {"fnv1a_32", Fnv1a32},
      {"hsieh", Hsieh},
      {"murmur", Murmur},
      {"murmur3", Murmur3},
      {"jenkins", Jenkins},
  });
}

std::string read_hash_tag(const ConfigNode& value) {
  if (!value.as_text().empty() && value.as_text().size() != 2) {
    throw ConfigError(
        format_string("{} is not two characters, such as \"{{}}\"", quote_value(value.as_text())));
  }
  return value.as_text();
}

void read_placement(const ConfigNode& section, PlacementOptions& options) {
  if (!section.is_map()) {
    options.mode = read_placement_mode(section);
    return;
  }
  std::optional<PlacementMode> mode;
  const auto restrict_to_modes = [&](std::initializer_list<PlacementMode> modes,
                                     const NodeReader& read) {
    return [&mode, allowed_modes = std::vector(modes), read](const ConfigNode& value) {
      if (mode && std::ranges::find(allowed_modes, *mode) == allowed_modes.end()) {
        throw ConfigError("does not apply to this mode");
      }
      read(value);
    };
  };
  const auto modes_with_key_hash = {Twemproxy, Libmemcached, LibmemcachedKetama,
                                    LibmemcachedKetamaWeighted};
  section.read_settings({
      {"mode", [&](const ConfigNode& value) { mode = options.mode = read_placement_mode(value); },
       kRequired},
      {"key_prefix", [&](const ConfigNode& value) { options.key_prefix = value.as_text(); }},
      {"hash",
       restrict_to_modes(modes_with_key_hash,
                         [&](const ConfigNode& value) { options.hash = read_key_hash(value); })},
      {"signed_chars", restrict_to_modes(modes_with_key_hash,
                                         [&](const ConfigNode& value) {
                                           options.signed_chars = parse_boolean(value.as_text());
                                         })},
      {"distribution", restrict_to_modes({Twemproxy},
                                         [&](const ConfigNode& value) {
                                           options.modula = value.as_choice<bool>(
                                               {{"ketama", false}, {"modula", true}});
                                         })},
      {"bytes_keys", restrict_to_modes({Pymemcache},
                                       [&](const ConfigNode& value) {
                                         options.bytes_keys = parse_boolean(value.as_text());
                                       })},
  });
}

}  // namespace mcsidecar
