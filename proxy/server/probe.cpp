#include "proxy/server/probe.h"

#include "proxy/admin/http.h"
#include "proxy/io/listener.h"

namespace mcsidecar {

std::expected<void, std::string> probe_readiness(const Address& admin_address) {
  std::string reason;
  try {
    // The sidecar listens on every endpoint of an address, so the first is sufficient.
    asio::io_context context(1);
    const Endpoint endpoint = resolve_listen_endpoints(context.get_executor(), admin_address).at(0);
    const unsigned status = fetch_http_status(endpoint, "/ready");
    if (status == 200) return {};
    reason = "it answered " + std::to_string(status);
  } catch (const boost::system::system_error& error) {
    reason = error.code().message();
  }
  return std::unexpected(admin_address.text() + " is not ready: " + reason);
}

}  // namespace mcsidecar
