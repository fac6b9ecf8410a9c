#include "proxy/engine/stats_report.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "proxy/base/format.h"
#include "proxy/protocol/client/client_codec.h"
#include "proxy/protocol/stats_lines.h"

namespace mcsidecar {

namespace {

enum class Aggregation : uint8_t { Skip, Sum, Max, Min };
using AggregationRule = Aggregation (*)(std::string_view name);

std::string format_stat(std::string_view name, const auto& value) {
  return format_string("STAT {} {}\r\n", name, value);
}

constexpr std::array<std::string_view, 9> kStorageStats{
    "bytes",     "limit_maxbytes",    "curr_items",        "total_items",    "evictions",
    "reclaimed", "expired_unfetched", "evicted_unfetched", "direct_reclaims"};

Aggregation get_storage_aggregation(std::string_view name) {
  return std::ranges::contains(kStorageStats, name) ? Aggregation::Sum : Aggregation::Skip;
}

Aggregation get_settings_aggregation(std::string_view name) {
  if (name == "item_size_max") return Aggregation::Min;
  return name == "maxbytes" ? Aggregation::Sum : Aggregation::Skip;
}

Aggregation get_slab_aggregation(std::string_view name) {
  const bool is_not_additive = name.ends_with("chunk_size") || name.ends_with("chunks_per_page") ||
                               name == "active_slabs" || name.ends_with("evicted_time") ||
                               name.contains(":age");
  return is_not_additive ? Aggregation::Max : Aggregation::Sum;
}

// Lists `required_names` first, even if no node reports them, and the rest in order of appearance.
std::string merge_stats(std::span<const Reply> replies, AggregationRule get_aggregation,
                        std::span<const std::string_view> required_names = {}) {
  std::vector<std::string_view> names(required_names.begin(), required_names.end());
  std::map<std::string_view, uint64_t> totals;
  for (const std::string_view name : required_names) totals[name] = 0;
  for (const Reply& reply : replies) {
    for (std::string_view lines = reply.ok() ? reply.value.view() : ""; !lines.empty();) {
      const auto [name, value] = take_stat_line(lines);
      const auto number = parse_number<uint64_t>(value);
      const Aggregation aggregation = get_aggregation(name);
      if (!number || aggregation == Aggregation::Skip) continue;
      const auto [entry, is_new] = totals.try_emplace(name, *number);
      uint64_t& total = entry->second;
      if (is_new) {
        names.push_back(name);
      } else if (aggregation == Aggregation::Sum) {
        total += *number;
      } else {
        total =
            aggregation == Aggregation::Max ? std::max(total, *number) : std::min(total, *number);
      }
    }
  }
  std::string text;
  for (const std::string_view name : names) text += format_stat(name, totals[name]);
  return text;
}

std::string format_seconds(const timeval& time) {
  return format_string("{}.{:06}", time.tv_sec, time.tv_usec);
}

}  // namespace

std::string format_general_stats(const RouteTable& table, const SharedState& shared, WallTime now,
                                 std::span<const Reply> replies) {
  const size_t max_connections = table.config().max_connections;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::string text;
  const auto add_stat = [&](std::string_view name, const auto& value) {
    text += format_stat(name, value);
  };
  add_stat("pid", getpid());
  add_stat("uptime", (now - shared.started) / 1s);
  add_stat("time", now.time_since_epoch() / 1s);
  add_stat("version", kProtocolVersion);
  add_stat("mcsidecar_version", MCSIDECAR_VERSION);
  add_stat("pointer_size", sizeof(void*) * 8);
  add_stat("rusage_user", format_seconds(usage.ru_utime));
  add_stat("rusage_system", format_seconds(usage.ru_stime));
  add_stat("threads", shared.workers());
  add_stat("max_connections", max_connections);
  add_stat("curr_connections", shared.connections.load());
  add_stat("accepting_conns", shared.connections < max_connections ? 1 : 0);
  const ClientTotals totals = shared.get_totals_since_reset();
  for (size_t index = 0; index < totals.size(); ++index) {
    add_stat(kClientStatNames[index], totals[index]);
  }
  const ReloadStatus reload = shared.reload_status();
  add_stat("proxy_config_reloads", reload.successes);
  add_stat("proxy_config_reload_fails", reload.failures);
  add_stat("config_ok", reload.ok() ? 1 : 0);
  add_stat("config_time", reload.time.time_since_epoch() / 1s);
  add_stat("config_hash", format_string("{:016x}", reload.content_hash));
  size_t node_count = 0;
  size_t down_count = 0;
  for (const Pool& pool : table.pools()) {
    node_count += pool.size();
    for (size_t index = 0; index < pool.size(); ++index) {
      if (!pool.node(index).is_up()) ++down_count;
    }
  }
  add_stat("proxy_backend_total", node_count);
  add_stat("proxy_backend_down", down_count);
  return text + merge_stats(replies, get_storage_aggregation, kStorageStats);
}

std::string format_settings(const Config& config, const SharedState& shared,
                            std::span<const Reply> replies) {
  return format_stat("maxconns", config.max_connections) +
         format_stat("num_threads", shared.workers()) +
         format_stat("memory_limit", config.memory_limit) +
         format_stat("journal_size", config.journal_size) +
         merge_stats(replies, get_settings_aggregation);
}

std::string format_node_states(const RouteTable& table) {
  std::string text;
  for (const Pool& pool : table.pools()) {
    for (size_t index = 0; index < pool.size(); ++index) {
      text += format_stat(pool.options().name + "/" + pool.options().nodes[index].address.text(),
                          pool.node(index).is_up() ? "up" : "down");
    }
  }
  return text;
}

std::string merge_slab_stats(std::span<const Reply> replies) {
  return merge_stats(replies, get_slab_aggregation);
}

std::string concatenate_dumps(std::span<const Reply> replies) {
  constexpr size_t kMaxDumpSize = size_t{2} << 20;
  std::string text;
  for (const Reply& reply : replies) {
    if (reply.ok() && text.size() + reply.value.size() <= kMaxDumpSize) text += reply.value.view();
  }
  return text;
}

}  // namespace mcsidecar
