#include "proxy/protocol/client/client_codec.h"

namespace mcsidecar {

std::string_view get_error_line(const Request& request, const Reply& reply) {
  switch (reply.status) {
    case Status::NonNumeric: return "CLIENT_ERROR cannot increment or decrement non-numeric value";
    case Status::TooLarge: return "SERVER_ERROR object too large for cache";
    case Status::OutOfMemory:
      return request.op == Op::Store ? "SERVER_ERROR out of memory storing object"
                                     : "SERVER_ERROR out of memory writing get response";
    case Status::NodeFailed: return "SERVER_ERROR node did not answer";
    case Status::NodeDown: return "SERVER_ERROR node is down";
    default: return reply.value.view();
  }
}

}  // namespace mcsidecar
