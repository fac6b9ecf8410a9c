#include "bench/load/load_generator.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <stdexcept>

namespace mcsidecar::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto kReplyTimeout = 10s;
// The setup load is limited, so that it determines neither the server's peak memory nor its
// backlog.
constexpr uint32_t kStoreBytes = 4096;
constexpr uint32_t kMaxConcurrentConnects = 100;

Clock::duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

}  // namespace

LoadGenerator::LoadGenerator(const Options& options)
    : options_(options),
      connector_(options.server),
      dataset_(options),
      codec_(options, dataset_),
      epoll_(check_syscall(epoll_create1(0), "epoll_create1")),
      connections_(options.connections),
      buffer_(size_t{256} << 10) {
  for (Connection& connection : connections_) idle_connections_.push_back(&connection);
}

void LoadGenerator::store_keys() {
  for (uint32_t id = 0; id < dataset_.size();) {
    idle_connections_.push_front(idle_connections_.back());  // The same connection each time.
    idle_connections_.pop_back();
    Connection& connection = take_idle_connection();
    while (id < dataset_.size() && connection.batch.get_unsent_bytes().size() < kStoreBytes) {
      codec_.add_set(connection.batch, id++);
    }
    start_batch(connection, Clock::now());
    wait_for_replies();
  }
}

void LoadGenerator::connect_all() {
  for (uint32_t i = 1; i <= options_.connections; ++i) {
    start_random_batch(Clock::now());
    if (i % kMaxConcurrentConnects == 0) wait_for_replies();
  }
  wait_for_replies();
}

LoadStats LoadGenerator::run(double seconds) {
  stats_ = {};
  next_start_time_ = Clock::now();
  is_backlogged_ = false;
  Clock::time_point deadline = Clock::now() + from_seconds(seconds);
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    Clock::time_point wake_time = deadline;
    if (options_.rate > 0) {
      start_scheduled_batches(now);
      if (!is_backlogged_) wake_time = std::min(deadline, next_start_time_);
    } else {
      while (!idle_connections_.empty()) start_random_batch(Clock::now());
    }
    poll_events(wake_time - Clock::now());
  }
  wait_for_replies();
  return stats_;
}

void LoadGenerator::wait_for_replies() {
  Clock::time_point deadline = Clock::now() + kReplyTimeout;
  while (idle_connections_.size() < connections_.size()) {
    if (Clock::now() >= deadline) throw std::runtime_error("no reply within 10 s");
    poll_events(deadline - Clock::now());
  }
}

LoadGenerator::Connection& LoadGenerator::take_idle_connection() {
  Connection& connection = *idle_connections_.front();
  idle_connections_.pop_front();
  connection.batch.clear();
  connection.keys = 0;
  return connection;
}

void LoadGenerator::start_scheduled_batches(Clock::time_point now) {
  while (next_start_time_ <= now && !idle_connections_.empty()) {
    start_random_batch(is_backlogged_ ? next_start_time_ : Clock::now());
    next_start_time_ += from_seconds(-std::log1p(-dataset_.draw_uniform()) / options_.rate);
  }
  is_backlogged_ = next_start_time_ <= now;
}

void LoadGenerator::start_random_batch(Clock::time_point start_time) {
  Connection& connection = take_idle_connection();
  for (uint32_t i = 0; i < options_.pipeline; ++i) {
    if (dataset_.draw_uniform() < options_.sets) {
      codec_.add_set(connection.batch, dataset_.pick_ids(1)[0]);
      connection.keys += 1;
    } else {
      codec_.add_read(connection.batch, dataset_.pick_ids(options_.multiget));
      connection.keys += options_.multiget;
    }
  }
  start_batch(connection, start_time);
}

void LoadGenerator::start_batch(Connection& connection, Clock::time_point start_time) {
  connection.start_time = start_time;
  if (connection.fd < 0) {
    connection.fd = connector_.open_connection();
    epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {&connection}};
    check_syscall(epoll_ctl(epoll_, EPOLL_CTL_ADD, connection.fd, &event), "epoll_ctl");
  }
  write_requests(connection);
}

void LoadGenerator::write_requests(Connection& connection) {
  while (!connection.batch.get_unsent_bytes().empty()) {
    std::string_view bytes = connection.batch.get_unsent_bytes();
    ssize_t sent = send(connection.fd, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    connection.batch.mark_sent(check_syscall(sent, "send"));
  }
}

void LoadGenerator::read_replies(Connection& connection) {
  for (size_t size = buffer_.size(); size == buffer_.size();) {
    ssize_t received = recv(connection.fd, buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (received < 0 && errno == EAGAIN) return;
    size = check_syscall(received, "recv");
    if (size == 0) throw std::runtime_error("the server closed a connection");
    connection.batch.check_reply({buffer_.data(), size});
    if (!connection.batch.is_complete()) continue;
    stats_.keys += connection.keys;
    stats_.latency.add(std::chrono::nanoseconds(Clock::now() - connection.start_time).count());
    idle_connections_.push_back(&connection);
    if (options_.reconnect != 0) {
      close(connection.fd);
      connection.fd = -1;
    }
    return;
  }
}

void LoadGenerator::poll_events(Clock::duration timeout) {
  std::array<epoll_event, 64> events;
  timeout = std::max(timeout, Clock::duration::zero());
  timespec wait{timeout / 1s, timeout % 1s / 1ns};
  int count = epoll_pwait2(epoll_, events.data(), events.size(), &wait, nullptr);
  if (count < 0 && errno == EINTR) return;
  for (const epoll_event& event : std::span(events.data(), check_syscall(count, "epoll_pwait2"))) {
    auto& connection = *static_cast<Connection*>(event.data.ptr);
    if ((event.events & EPOLLOUT) != 0) write_requests(connection);
    if (event.events != EPOLLOUT) read_replies(connection);
  }
}

}  // namespace mcsidecar::bench
