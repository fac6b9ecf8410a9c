// Accepts the admin port's connections, on the control thread.
#pragma once

#include <list>

#include "proxy/admin/admin.h"
#include "proxy/io/listener.h"

namespace mcsidecar {

class AdminPort {
 public:
  AdminPort(const Executor& executor, const SharedState& shared_state, PostToWorker post_to_worker)
      : executor_(executor), service_(executor, shared_state, std::move(post_to_worker)) {}

  // Throws if `address` cannot be resolved or bound.
  void listen(const Address& address);
  void mark_not_ready() { service_.mark_not_ready(); }
  void close();

 private:
  Executor executor_;
  AdminService service_;
  std::list<Listener> listeners_;
};

}  // namespace mcsidecar
