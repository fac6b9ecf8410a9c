#include "proxy/upstream/watermark_filter.h"

namespace mcsidecar {

namespace {

bool depends_on_existing_item(const Request& request) {
  return request.has_key() && (!request.overwrites() || request.invalidate);
}

}  // namespace

[[gnu::noinline]] void WatermarkFilter::check_and_submit(Call& call) {
  apply_new_watermark();
  watermark_ != 0 && node_.health.admits(call) ? submit_filtered(call) : node_.submit(call);
}

void WatermarkFilter::submit_filtered(Call& call) {
  if (call.request().op == Op::Get) {
    call.options.extra_fields |= kCas;
    call.push_handler(*this);
  } else if (depends_on_existing_item(call.request())) {
    return delete_stale_then_submit(call).spawn();
  }
  node_.submit(call);
}

// A queued write cannot be filtered now, because later writes would overtake it. So it fails.
void WatermarkFilter::filter_queued_calls() {
  const bool are_gets_filtered = std::exchange(watermark_, node_.shared->watermark()) != 0;
  if (watermark_ == 0) return;
  IntrusiveList<Call> calls = node_.queue.take_ordered_calls();
  while (Call* call = calls.take_front()) {
    depends_on_existing_item(call->request()) ? node_.fail(*call, {.status = Status::NodeFailed})
                                              : node_.queue.push(*call);
  }
  if (are_gets_filtered) return;
  calls = node_.queue.take_gets();
  while (Call* call = calls.take_front()) submit_filtered(*call);
}

void WatermarkFilter::on_complete(Call& call) {
  if (is_below_watermark(call.reply())) call.set_reply({.status = Status::Miss});
  call.invoke_next_handler();
}

Task<> WatermarkFilter::delete_stale_then_submit(Call& call) {
  const SendOptions options{.skip_lru_bump = true,
                            .allow_recovering_node = call.options.allow_recovering_node};
  InternalCall get(make_get_request(kCas), call.key(), options);
  co_await submit_async(node_, get);
  bool has_failed = get.reply().is_error();
  if (is_below_watermark(get.reply())) {
    InternalCall erase(make_delete_request(get.reply().cas), call.key(),
                       {.allow_recovering_node = options.allow_recovering_node});
    co_await submit_async(node_, erase);
    has_failed = erase.reply().is_error();
  }
  has_failed ? node_.fail(call, {.status = Status::NodeFailed}) : node_.submit(call);
}

}  // namespace mcsidecar
