#include "proxy/server/descriptor_limit.h"

#include <sys/resource.h>

#include "proxy/admin/http.h"

namespace mcsidecar {

size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

size_t compute_max_client_connections(const Config& config, size_t descriptor_limit) {
  size_t node_count = 0;
  for (const PoolOptions& pool : config.pools) node_count += pool.nodes.size();
  const size_t admin_count = config.admin.empty() ? 0 : HttpServer::kMaxConnections + 8;
  // A worker has its event loop's descriptors, and an active and a standby connection to each node.
  const size_t reserved_count = 16 + admin_count + config.workers * (4 + 2 * node_count);
  return descriptor_limit > reserved_count ? descriptor_limit - reserved_count : 1;
}

}  // namespace mcsidecar
