// Recovers one worker's memory. It returns unused cached blocks to the system. When clients wait
// for memory or usage is above the high watermark, it first evicts buffered replies, which are
// fetched again later, and then closes stalled clients, largest first, until half of the limit is
// free.
#pragma once

#include "proxy/downstream/session.h"

namespace mcsidecar {

class MemoryReclaimer {
 public:
  MemoryReclaimer(EngineContext& context, const MemoryScheduler& scheduler,
                  IntrusiveList<Session>& sessions)
      : context_(context), worker_(context.worker), scheduler_(scheduler), sessions_(sessions) {}

  // Call it at the end of each event loop iteration. It arms no timer while memory use is low.
  void schedule_check();

 private:
  void check_memory();
  void evict_replies();
  void close_stalled_clients();
  size_t get_excess_bytes() const;

  EngineContext& context_;
  WorkerContext& worker_;
  const MemoryScheduler& scheduler_;
  IntrusiveList<Session>& sessions_;
  Instant last_trim_time_;
  Timer timer_{[this] { check_memory(); }};
};

}  // namespace mcsidecar
