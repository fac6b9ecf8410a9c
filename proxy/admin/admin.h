// Handles the read-only admin endpoints: /, /status.json, /metrics, /live and /ready. It runs on
// the control thread. Workers only copy their counters for it and forward its `stats` requests.
#pragma once

#include "proxy/admin/collector.h"
#include "proxy/admin/http.h"
#include "proxy/admin/status.h"

namespace mcsidecar {

class AdminService {
 public:
  AdminService(const Executor& executor, const SharedState& shared_state,
               PostToWorker post_to_worker);

  HttpServer& http() { return http_; }
  // Makes /ready return 503.
  void mark_not_ready() { is_stopping_ = true; }

 private:
  void handle_request(std::string_view path, const HttpServer::Respond& respond);

  const SharedState& shared_state_;
  SnapshotCollector collector_;
  StatusFormatter status_formatter_;
  HttpServer http_;
  bool is_stopping_ = false;
};

}  // namespace mcsidecar
