#include "proxy/downstream/request_batch.h"

namespace mcsidecar {

namespace {

bool are_equal_get_lines(const Command& left, const Command& right) {
  const auto is_get_line = [](const Command& command) {
    return command.reply_context.form == ReplyContext::Form::Values;
  };
  return is_get_line(left) && is_get_line(right) && left.request.ttl == right.request.ttl &&
         left.request.has_text_keys == right.request.has_text_keys &&
         left.reply_context.shows_cas == right.reply_context.shows_cas &&
         left.reply_context.in_multiget == right.reply_context.in_multiget;
}

}  // namespace

// The entries are not destroyed: their replies were released when they were encoded.
RequestBatch::~RequestBatch() {
  visit_commands([](Command& command) { command.request.value = {}; });
}

void RequestBatch::add_command(Command&& command) {
  if (last_command_ != nullptr && are_equal_get_lines(*last_command_, command)) return;
  const Request& request = command.request;
  has_fetches_ |= request.is_fetch();
  has_effects_ |= request.op != Op::Get && request.op != Op::None;
  value_bytes_ += request.value.size();
  auto* linked = new (arena_.allocate(sizeof(LinkedCommand))) LinkedCommand{std::move(command)};
  (last_command_ == nullptr ? first_command_ : last_command_->next) = linked;
  last_command_ = linked;
}

}  // namespace mcsidecar
