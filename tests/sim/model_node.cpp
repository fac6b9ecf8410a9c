#include "tests/sim/model_node.h"

#include <array>
#include <stdexcept>

#include "proxy/base/string_util.h"

namespace mcsidecar::sim {

namespace {

constexpr std::array kMetaResults{"HD", "NS", "EX", "NF"};
constexpr size_t kValuePrefixSize = 24;

int64_t parse_request_number(std::string_view token) {
  const auto parsed = parse_number<int64_t>(token);
  if (!parsed) {
    throw std::runtime_error("model node received an invalid number: " + escape_bytes(token));
  }
  return *parsed;
}

// Returns the ms mode flag for the classic storage command `name`, or 0 for any other command.
char get_store_mode(std::string_view name) {
  if (name == "set" || name == "cas") return 'S';
  if (name == "add") return 'E';
  if (name == "replace") return 'R';
  if (name == "append") return 'A';
  return name == "prepend" ? 'P' : 0;
}

}  // namespace

struct ModelNode::Command {
  std::vector<std::string_view> tokens;
  std::string_view body;

  std::string_view name() const { return tokens.at(0); }
  std::string_view key() const { return tokens.at(1); }
  size_t first_flag_index() const { return name() == "ms" ? 3 : 2; }

  std::optional<std::string_view> find_flag(char letter) const {
    for (size_t index = first_flag_index(); index < tokens.size(); ++index) {
      if (tokens[index][0] == letter) return tokens[index].substr(1);
    }
    return std::nullopt;
  }
  std::optional<int64_t> find_numeric_flag(char letter) const {
    const auto text = find_flag(letter);
    return text ? std::optional(parse_request_number(*text)) : std::nullopt;
  }
  void require_supported_flags(std::string_view letters) const {
    for (size_t index = first_flag_index(); index < tokens.size(); ++index) {
      if (letters.contains(tokens[index][0])) continue;
      throw std::runtime_error(
          format_string("model node does not support {} with flag {}", name(), tokens[index]));
    }
  }
};

std::string ModelNode::execute_commands(std::string& input) {
  std::string replies;
  std::string_view rest = input;
  Command command;
  while (rest.contains('\n')) {
    std::string_view after_line = rest;
    std::string_view line = take_line(after_line);
    command.tokens.clear();
    for (auto token = take_token(line); !token.empty(); token = take_token(line)) {
      command.tokens.push_back(token);
    }
    if (command.name() == "ms" || get_store_mode(command.name()) != 0) {
      const auto size = static_cast<size_t>(
          parse_request_number(command.tokens.at(command.name() == "ms" ? 2 : 4)));
      if (after_line.size() < size + 2) break;
      if (after_line.substr(size, 2) != "\r\n") {
        throw std::runtime_error("model node received a value without a trailing CRLF");
      }
      command.body = after_line.substr(0, size);
      after_line.remove_prefix(size + 2);
    }
    replies += execute_command(command);
    rest = after_line;
  }
  input.erase(0, input.size() - rest.size());
  return replies;
}

std::string ModelNode::execute_command(const Command& command) {
  const std::string_view name = command.name();
  if (name == "get" || name == "gets" || name == "gats") return execute_classic_get(command);
  if (get_store_mode(name) != 0) return execute_classic_store(command);
  if (name == "mg") return execute_meta_get(command);
  if (name == "ms") return execute_meta_set(command);
  if (name == "md") return execute_meta_delete(command);
  if (name == "ma") return execute_meta_arithmetic(command);
  if (name == "stats") return format_stats(command);
  if (name != "touch") {
    throw std::runtime_error("model node does not support the command " + escape_bytes(name));
  }
  Item* item = find(command.key());
  if (item == nullptr) return "NOT_FOUND\r\n";
  touch_item(command.key(), *item, parse_request_number(command.tokens.at(2)));
  return "TOUCHED\r\n";
}

std::string ModelNode::execute_classic_get(const Command& command) {
  const bool updates_ttl = command.name() == "gats";
  std::string reply;
  for (size_t index = updates_ttl ? 2 : 1; index < command.tokens.size(); ++index) {
    const std::string_view key = command.tokens[index];
    Item* item = find(key);
    if (item == nullptr) continue;
    if (updates_ttl) touch_item(key, *item, parse_request_number(command.tokens[1]));
    reply += format_string("VALUE {} {} {}", key, item->flags, item->value.size());
    if (command.name() != "get") reply += " " + std::to_string(item->cas);
    reply.append("\r\n").append(item->value).append("\r\n");
  }
  return reply += "END\r\n";
}

std::string ModelNode::execute_classic_store(const Command& command) {
  constexpr std::array kResults{"STORED\r\n", "NOT_STORED\r\n", "EXISTS\r\n", "NOT_FOUND\r\n"};
  const auto cas = command.name() == "cas"
                       ? std::optional<uint64_t>(parse_request_number(command.tokens.at(5)))
                       : std::nullopt;
  Item item{std::string(command.body),
            static_cast<uint32_t>(parse_request_number(command.tokens[2]))};
  return kResults.at(
      static_cast<size_t>(store_item(command.key(), get_store_mode(command.name()), std::move(item),
                                     parse_request_number(command.tokens[3]), cas)));
}

std::string ModelNode::execute_meta_get(const Command& command) {
  command.require_supported_flags("vfcstTu");
  Item* item = find(command.key());
  return item == nullptr ? "EN\r\n" : format_meta_reply(command, *item);
}

std::string ModelNode::execute_meta_set(const Command& command) {
  command.require_supported_flags("MTFCc");
  Item item{std::string(command.body),
            static_cast<uint32_t>(command.find_numeric_flag('F').value_or(0))};
  const Result result =
      store_item(command.key(), command.find_flag('M').value_or("S")[0], std::move(item),
                 command.find_numeric_flag('T').value_or(0), command.find_numeric_flag('C'));
  std::string reply = kMetaResults.at(static_cast<size_t>(result));
  if (command.find_flag('c')) {
    reply += " c" + std::to_string(result == Result::Stored ? last_cas_ : 0);
  }
  return reply + "\r\n";
}

std::string ModelNode::execute_meta_delete(const Command& command) {
  command.require_supported_flags("CT");  // memcached ignores T unless I is also present.
  const Item* item = find(command.key());
  if (item == nullptr) return "NF\r\n";
  const std::optional<uint64_t> cas = command.find_numeric_flag('C');
  if (cas && *cas != item->cas) return "EX\r\n";
  remove_item(std::string(command.key()));
  return "HD\r\n";
}

std::string ModelNode::execute_meta_arithmetic(const Command& command) {
  command.require_supported_flags("MDJNTvct");
  const std::string_view key = command.key();
  Item* item = find(key);
  if (item == nullptr) {
    const auto ttl = command.find_numeric_flag('N');
    if (!ttl) return "NF\r\n";
    store_item(key, 'E', {std::string(command.find_flag('J').value_or("0"))}, *ttl, std::nullopt);
    return format_meta_reply(command, items_.find(key)->second);
  }
  const auto count = parse_number<uint64_t>(item->value);
  if (!count) return "CLIENT_ERROR cannot increment or decrement non-numeric value\r\n";
  if (command.find_flag('M').value_or("I") != "I") {
    throw std::runtime_error("model node supports ma only with mode I");
  }
  const std::string_view delta = command.find_flag('D').value_or("1");
  item->value = std::to_string(*count + static_cast<uint64_t>(parse_request_number(delta)));
  item->cas = allocate_cas();
  changes_.push_back(
      {clock_.now(), Change::Kind::Incremented, std::string(key), std::string(delta)});
  return format_meta_reply(command, *item);
}

std::string ModelNode::format_meta_reply(const Command& command, Item& item) {
  const bool has_value = command.find_flag('v').has_value();
  std::string reply = has_value ? "VA " + std::to_string(item.value.size()) : "HD";
  for (size_t index = command.first_flag_index(); index < command.tokens.size(); ++index) {
    const std::string_view token = command.tokens[index];
    if (token[0] == 'T') touch_item(command.key(), item, parse_request_number(token.substr(1)));
    if (token == "f") reply += " f" + std::to_string(item.flags);
    if (token == "c") reply += " c" + std::to_string(item.cas);
    if (token == "s") reply += " s" + std::to_string(item.value.size());
    if (token == "t") {
      reply += " t" + std::to_string(item.expiry_time ? item.expiry_time - get_unix_time() : -1);
    }
  }
  if (has_value) reply.append("\r\n").append(item.value);
  return reply += "\r\n";
}

std::string ModelNode::format_stats(const Command& command) const {
  if (command.tokens.size() > 1) {
    return format_string("STAT item_size_max {}\r\nSTAT cas_enabled {}\r\nEND\r\n",
                         item_size_limit_, has_cas_ ? "yes" : "no");
  }
  return format_string("STAT pid {}\r\nSTAT uptime {}\r\nSTAT time {}\r\nEND\r\n", pid_,
                       get_unix_time() - kUnixStart.count(), get_unix_time());
}

ModelNode::Result ModelNode::store_item(std::string_view key, char mode, Item item, int64_t ttl,
                                        std::optional<uint64_t> cas) {
  const Item* existing = find(key);
  const bool is_concatenation = mode == 'A' || mode == 'P';
  if (cas && (mode == 'S' || mode == 'R')) {
    if (existing == nullptr) return Result::NotFound;
    if (existing->cas != *cas || !has_cas_) return Result::Exists;
  }
  if (mode != 'S' && (mode == 'E') != (existing == nullptr)) return Result::NotStored;
  if (cas && is_concatenation && existing->cas != *cas) return Result::Exists;

  changes_.push_back({clock_.now(), Change::Kind::Stored, std::string(key),
                      item.value.substr(0, kValuePrefixSize), ttl});
  item.expiry_time = compute_expiry(ttl);
  if (is_concatenation) {
    item = {mode == 'A' ? existing->value + item.value : item.value + existing->value,
            existing->flags, existing->expiry_time};
  }
  if (item.value.size() > item_size_limit_) {
    throw std::runtime_error(
        format_string("model node received a value of {} bytes; the limit is {}", item.value.size(),
                      item_size_limit_));
  }
  item.cas = allocate_cas();
  items_.insert_or_assign(std::string(key), std::move(item));
  return Result::Stored;
}

void ModelNode::touch_item(std::string_view key, Item& item, int64_t ttl) {
  item.expiry_time = compute_expiry(ttl);
  changes_.push_back({clock_.now(), Change::Kind::Touched, std::string(key), {}, ttl});
}

void ModelNode::remove_item(std::string key) {
  items_.erase(key);
  changes_.push_back({clock_.now(), Change::Kind::Removed, std::move(key)});
}

ModelNode::Item* ModelNode::find(std::string_view key) {
  const auto found = items_.find(key);
  if (found == items_.end()) return nullptr;
  if (found->second.expiry_time == 0 || found->second.expiry_time > get_unix_time()) {
    return &found->second;
  }
  remove_item(found->first);
  return nullptr;
}

void ModelNode::restart() {
  while (!items_.empty()) remove_item(items_.begin()->first);
  last_cas_ = 0;
  ++pid_;
}

void ModelNode::evict(size_t random_value) {
  if (items_.empty()) return;
  remove_item(
      std::next(items_.begin(), static_cast<ptrdiff_t>(random_value % items_.size()))->first);
}

int64_t ModelNode::get_unix_time() const {
  return (kUnixStart + clock_.now()) / 1s;
}

int64_t ModelNode::compute_expiry(int64_t ttl) const {
  constexpr int64_t kMaxRelativeTtl = 30L * 24 * 3600;
  if (ttl <= 0) return ttl == 0 ? 0 : 1;
  return ttl > kMaxRelativeTtl ? ttl : get_unix_time() + ttl;
}

}  // namespace mcsidecar::sim
