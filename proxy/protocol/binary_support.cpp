#include "proxy/protocol/binary_support.h"

namespace mcsidecar {

std::expected<void, std::string_view> check_binary_support(const Request& request,
                                                           FieldMask fields) {
#define UNSUPPORTED(feature) std::unexpected("SERVER_ERROR a node with SASL cannot do " feature)
  const bool is_fetch = request.is_fetch();
  if (request.op == Op::Inspect) return UNSUPPORTED("me");
  if ((fields & kTtl) != 0) return UNSUPPORTED("the meta flag t");
  if ((fields & kIdleTime) != 0) return UNSUPPORTED("the meta flag l");
  if ((fields & kWasFetched) != 0) return UNSUPPORTED("the meta flag h");
  if ((fields & kSize) != 0 && !is_fetch) return UNSUPPORTED("the meta flag s here");
  if (request.invalidate) return UNSUPPORTED("the meta flag I");
  if (request.no_bump) return UNSUPPORTED("the meta flag u");
  if (request.drop_value) return UNSUPPORTED("the meta flag x");
  if (request.new_cas) return UNSUPPORTED("the meta flag E");
  if (request.recache_ttl) return UNSUPPORTED("the meta flag R");
  if (request.create_ttl && !request.is_arithmetic()) return UNSUPPORTED("the meta flag N here");
  if (request.ttl && request.is_arithmetic()) return UNSUPPORTED("the meta flag T here");
  if (request.cas && is_fetch) return UNSUPPORTED("the meta flag C here");
  return {};
#undef UNSUPPORTED
}

}  // namespace mcsidecar
