#include "proxy/engine/broadcast_route.h"

#include <set>

#include "proxy/base/format.h"
#include "proxy/engine/stats_report.h"
#include "routing/awaitables.h"

namespace mcsidecar {

void BroadcastRoute::submit(Call& call) {
  (call.request().op == Op::Flush ? execute_flush(call) : execute_stats(call)).spawn();
}

Task<std::vector<Reply>> BroadcastRoute::broadcast(const Request& request, std::string argument) {
  std::deque<InternalCall> calls;
  std::set<std::string> addresses;
  WaitGroup group;
  for (const Pool* pool : table_.get_all_pools()) {
    for (size_t index = 0; index < pool->size(); ++index) {
      if (!addresses.insert(pool->options().nodes[index].address.text()).second) continue;
      group.submit(
          pool->node(index),
          calls.emplace_back(request, argument, SendOptions{.allow_recovering_node = true}));
    }
  }
  co_await group.wait();
  std::vector<Reply> replies;
  replies.reserve(calls.size());
  for (const Call& call : calls) replies.push_back(call.reply());
  co_return replies;
}

Task<> BroadcastRoute::execute_flush(Call& call) {
  if (!table_.config().allow_flush) {
    co_return worker_.complete(
        call, Reply::make_error(worker_.memory, kFlushDeniedLine, ErrorKind::FlushDenied));
  }
  shared_.generations.invalidate_all();
  const std::vector<Reply> replies = co_await broadcast(call.request(), "");
  shared_.generations.invalidate_all();
  if (std::ranges::contains(table_.pools(), 0, &Pool::size)) {
    co_return worker_.complete(call, Status::NodeDown);
  }
  const auto failure = std::ranges::find_if(replies, &Reply::is_error);
  worker_.complete(call, failure != replies.end() ? *failure : Reply{});
}

// Status::Miss is encoded as ERROR. Only validated arguments are sent to the nodes.
Task<> BroadcastRoute::execute_stats(Call& call) {
  std::string_view arguments = call.key().bytes;
  const std::string topic(take_token(arguments));
  std::string text;
  if (topic.empty()) {
    const std::vector<Reply> replies = co_await broadcast(call.request(), topic);
    text = format_general_stats(table_, shared_, worker_.wall_time, replies);
  } else if (topic == "settings") {
    const std::vector<Reply> replies = co_await broadcast(call.request(), topic);
    text = format_settings(table_.config(), shared_, replies);
  } else if (topic == "items" || topic == "slabs" || topic == "sizes") {
    text = merge_slab_stats(co_await broadcast(call.request(), topic));
  } else if (topic == "cachedump") {
    const auto slab = parse_number<uint8_t>(take_token(arguments));
    const auto limit = parse_number<uint32_t>(take_token(arguments));
    if (!slab || !limit) co_return worker_.complete(call, Status::Miss);
    const std::string subcommand = format_string("cachedump {} {}", *slab, *limit);
    text = concatenate_dumps(co_await broadcast(call.request(), subcommand));
  } else if (topic == "nodes") {
    text = format_node_states(table_);
  } else if (topic == "reset") {
    shared_.reset_totals();
  } else if (topic != "conns" && topic != "extstore" && topic != "detail") {
    co_return worker_.complete(call, Status::Miss);
  }
  worker_.complete(call, Reply{.value = SharedBuffer(worker_.memory, text)});
}

}  // namespace mcsidecar
