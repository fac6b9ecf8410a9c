// Queries the configuration endpoint of ElastiCache or Memorystore for its nodes, on a dedicated
// connection with the pool's TLS settings. The timeout is 5 s.
#pragma once

#include "proxy/io/dns_resolver.h"
#include "routing/pool_options.h"

namespace mcsidecar {

QueryHandle query_elasticache_nodes(const DnsResolver& resolver, const Address& endpoint,
                                    const PoolOptions& pool, ResultHandler<NodeOptions> handler);

}  // namespace mcsidecar
