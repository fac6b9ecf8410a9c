#include "proxy/admin/admin.h"

#include "proxy/admin/metrics.h"

namespace mcsidecar {

AdminService::AdminService(const Executor& executor, const SharedState& shared_state,
                           PostToWorker post_to_worker)
    : shared_state_(shared_state),
      collector_(executor, shared_state.workers(), std::move(post_to_worker)),
      http_(executor, std::bind_front(&AdminService::handle_request, this)) {}

void AdminService::handle_request(std::string_view path, const HttpServer::Respond& respond) {
  if (path == "/") {
    respond({.content_type = "text/html; charset=utf-8", .body = std::string(kStatusPage)});
  } else if (path == "/status.json") {
    collector_.request_snapshot([this, respond](const Snapshot& snapshot) {
      respond({.content_type = "application/json",
               .body = status_formatter_.format_json(snapshot, shared_state_)});
    });
  } else if (path == "/metrics") {
    collector_.request_snapshot([this, respond](const Snapshot& snapshot) {
      respond({.content_type = "text/plain; version=0.0.4; charset=utf-8",
               .body = format_metrics(snapshot, shared_state_)});
    });
  } else if (path == "/ready" && is_stopping_) {
    respond({.status = 503, .body = "stopping\n"});
  } else if (path == "/ready" || path == "/live") {
    collector_.ping_workers([respond] { respond({.body = "ok\n"}); });
  } else {
    respond({.status = 404, .body = "not found; try /, /metrics, /live or /ready\n"});
  }
}

}  // namespace mcsidecar
