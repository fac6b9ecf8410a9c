// Counters of client activity, for `stats` and the metrics.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "proxy/base/counter.h"

namespace mcsidecar {

// In the order of kClientStatNames. Each "hits" is followed by its "misses".
enum class ClientStat : uint8_t {
  TotalConnections,
  RejectedConnections,
  BytesRead,
  BytesWritten,
  Gets,
  Sets,
  Touches,
  Flushes,
  GetHits,
  GetMisses,
  DeleteHits,
  DeleteMisses,
  IncrHits,
  IncrMisses,
  DecrHits,
  DecrMisses,
  CasHits,
  CasMisses,
  CasBadValue,
  TouchHits,
  TouchMisses,
  Requests,
  Errors,
  ShedConnections,
  AuthAttempts,
  AuthErrors,
  HandshakeErrors,
};
inline constexpr std::array kClientStatNames{"total_connections",
                                             "rejected_connections",
                                             "bytes_read",
                                             "bytes_written",
                                             "cmd_get",
                                             "cmd_set",
                                             "cmd_touch",
                                             "cmd_flush",
                                             "get_hits",
                                             "get_misses",
                                             "delete_hits",
                                             "delete_misses",
                                             "incr_hits",
                                             "incr_misses",
                                             "decr_hits",
                                             "decr_misses",
                                             "cas_hits",
                                             "cas_misses",
                                             "cas_badval",
                                             "touch_hits",
                                             "touch_misses",
                                             "proxy_conn_requests",
                                             "proxy_conn_errors",
                                             "shed_connections",
                                             "auth_cmds",
                                             "auth_errors",
                                             "ssl_handshake_errors"};

using ClientTotals = std::array<uint64_t, kClientStatNames.size()>;

struct alignas(64) ClientCounters {
  Counter& operator[](ClientStat stat) { return counts[static_cast<size_t>(stat)]; }
  std::array<Counter, kClientStatNames.size()> counts;
};

}  // namespace mcsidecar
