#include "proxy/server/admin_port.h"

#include "proxy/base/log.h"

namespace mcsidecar {

void AdminPort::listen(const Address& address) {
  try {
    for (const Endpoint& endpoint : resolve_listen_endpoints(executor_, address)) {
      listeners_.emplace_back(executor_, endpoint, address.path,
                              std::bind_front(&HttpServer::accept, &service_.http()));
    }
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error("cannot open the admin port on " + address.text() + ": " +
                             error.code().message());
  }
  log(LogLevel::Info, "admin port on {}{}", address.is_unix() ? "" : "http://", address.text());
}

void AdminPort::close() {
  for (Listener& listener : listeners_) listener.close();
  service_.http().close_all();
}

}  // namespace mcsidecar
