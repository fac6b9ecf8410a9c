#include <utility>

#include "proxy/protocol/base64.h"
#include "proxy/protocol/meta_fields.h"
#include "proxy/protocol/node/text_node_codec.h"

namespace mcsidecar {

namespace {

void print_ttl_flag(char letter, const Exchange& exchange, WriteBuffer& out) {
  const Request& request = exchange.request();
  if (letter == 't' && (exchange.wire.fields & kTtl) != 0) out.print(" t");
  if (letter == 'T' && request.ttl) out.print(" T", *request.ttl);
  if (letter == 'N' && request.create_ttl) out.print(" N", *request.create_ttl);
  if (letter == 'R' && request.recache_ttl) out.print(" R", *request.recache_ttl);
}

void print_ttl_flags(const Exchange& exchange, WriteBuffer& out) {
  const std::string_view client_order = exchange.request().ttl_order;
  for (const char letter : client_order) print_ttl_flag(letter, exchange, out);
  for (const char letter : {'N', 'R', 'T', 't'}) {
    if (client_order.empty() || !client_order.contains(letter)) {
      print_ttl_flag(letter, exchange, out);
    }
  }
}

void write_meta_header(std::string_view name, const Exchange& exchange, WriteBuffer& out) {
  const Request& request = exchange.request();
  const std::string_view key = exchange.key().bytes;
  const bool is_text = is_text_key(key);
  out.print(name);
  is_text ? out.print(key) : print_base64(out, key);
  if (request.op == Op::Store) {
    out.print(' ', request.value.size(), " M", kStoreModeLetters[std::to_underlying(request.mode)]);
  }
  if (!is_text) out.print(" b");
  if (request.is_arithmetic()) {
    out.print(request.op == Op::Increment ? " MI D" : " MD D", request.delta, " J",
              request.initial);
  }
  for (const char letter : {'v', 'f', 'c', 's', 'l', 'h'}) {
    if ((exchange.wire.fields & get_field_for_flag(letter)) != 0) out.print(' ', letter);
  }
  print_ttl_flags(exchange, out);
  if (request.flags != 0) out.print(" F", request.flags);
  if (request.cas) out.print(" C", *request.cas);
  if (request.new_cas) out.print(" E", *request.new_cas);
  if (request.invalidate) out.print(" I");
  if (exchange.wire.no_bump) out.print(" u");
  if (request.drop_value) out.print(" x");
  out.print("\r\n");
}

void write_store_header(const Exchange& exchange, WriteBuffer& out) {
  constexpr std::array<std::string_view, 5> kNames{"set ", "add ", "replace ", "append ",
                                                   "prepend "};
  if (exchange.wire.fields != 0 || !has_classic_store_form(exchange)) {
    return write_meta_header("ms ", exchange, out);
  }
  const Request& request = exchange.request();
  out.print(request.cas ? "cas " : kNames[std::to_underlying(request.mode)], exchange.key().bytes,
            ' ', request.flags, ' ', request.ttl.value_or(0), ' ', request.value.size());
  if (request.cas) out.print(' ', *request.cas);
  out.print("\r\n");
}

void write_touch(Exchange& exchange, WriteBuffer& out) {
  const Request& request = exchange.request();
  if (!request.ttl || request.create_ttl || !has_classic_form(exchange)) {
    write_meta_header("mg ", exchange, out);
  } else if (exchange.wire.fields == 0) {
    out.print("touch ", exchange.key().bytes, ' ', *request.ttl, "\r\n");
  } else {
    out.print("gats ", *request.ttl, ' ', exchange.key().bytes, "\r\n");
    exchange.wire.reply_format = ReplyFormat::ListEnd;
  }
}

}  // namespace

Request TextNodeCodec::make_login_request(const Credentials& credentials) {
  return {.op = Op::Login,
          .value = {memory_, credentials.username + ' ' + credentials.password.reveal()}};
}

void TextNodeCodec::write(Exchange& exchange, WriteBuffer& out) {
  const Request& request = exchange.request();
  exchange.wire.reply_format = request.op == Op::Stats ? ReplyFormat::Stats : ReplyFormat::Line;
  switch (request.op) {
    case Op::Get: return write_meta_header("mg ", exchange, out);
    case Op::Touch: return write_touch(exchange, out);
    case Op::Delete: return write_meta_header("md ", exchange, out);
    case Op::Increment:
    case Op::Decrement: return write_meta_header("ma ", exchange, out);
    case Op::Inspect: return write_meta_header("me ", exchange, out);
    case Op::Flush: return out.print("flush_all ", request.ttl.value_or(0), "\r\n");
    case Op::Stats: return out.print("stats ", exchange.key().bytes, "\r\n");
    case Op::Store: write_store_header(exchange, out); break;
    // The TTL is -1, so a node that executes this as an ordinary set does not keep the password.
    case Op::Login: out.print("set auth 0 -1 ", request.value.size(), "\r\n"); break;
    case Op::None: std::abort();
  }
  out.append(request.value);
  out.print("\r\n");
}

size_t compute_item_size(const Exchange& store, bool node_has_cas) {
  constexpr size_t kHeaderAndTerminatorsSize = 51;
  const Request& request = store.request();
  return kHeaderAndTerminatorsSize + (node_has_cas ? sizeof(uint64_t) : 0) +
         (request.flags != 0 ? sizeof(uint32_t) : 0) + store.key().bytes.size() +
         request.value.size();
}

}  // namespace mcsidecar
