// Counts answered entries for `stats` and the metrics. Consecutive entries with the same command,
// route and result are added to the counters together, with the latency of the slowest.
#pragma once

#include "proxy/downstream/request_batch.h"
#include "proxy/stats/client_counters.h"
#include "proxy/worker/route_table.h"

namespace mcsidecar {

class OutcomeCounter {
 public:
  OutcomeCounter(ClientCounters& counters, Instant start_time)
      : counters_(counters), start_time_(start_time) {}

  void add(const BatchEntry& entry) {
    const Outcome outcome{entry.command, entry.route, entry.reply().status};
    if (outcome != outcome_) {
      commit();
      outcome_ = outcome;
    }
    ++count_;
    completion_time_ = std::max(completion_time_, entry.completion_time);
  }

  // Must be called before the added entries' batch or route table is destroyed.
  void commit();

 private:
  struct Outcome {
    const Command* command = nullptr;
    const RouteEntry* route = nullptr;
    Status status = Status::Ok;

    bool operator==(const Outcome&) const = default;
  };

  ClientCounters& counters_;
  Outcome outcome_;
  uint64_t count_ = 0;
  Instant start_time_;
  Instant completion_time_;
};

}  // namespace mcsidecar
