// A bounded queue of log lines, and the thread that writes them to standard error. The thread
// sleeps without a timeout while the queue is empty, and an empty queue holds no line buffers.
//
// All methods are thread-safe. The thread is detached, so a started LogWriter must not be
// destroyed.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

namespace mcsidecar {

class LogWriter {
 public:
  explicit LogWriter(size_t max_queued_bytes) : max_queued_bytes_(max_queued_bytes) {}

  // Starts the thread unless it is running. Throws std::system_error if that fails.
  void start();
  // Never waits for I/O. Drops the oldest lines to stay within `max_queued_bytes`.
  void enqueue(std::string line);
  // Waits until every queued line is written, or for `timeout`. Starts the thread if necessary.
  void flush(std::chrono::milliseconds timeout);
  uint64_t get_dropped_line_count();

 private:
  enum class State : uint8_t { NotStarted, Idle, Writing };

  std::string pop_oldest_line();
  void write_lines();

  const size_t max_queued_bytes_;
  std::mutex mutex_;  // Guards the members below. Never held during a write.
  std::condition_variable line_queued_;
  std::condition_variable queue_drained_;
  std::deque<std::string> lines_;
  size_t queued_bytes_ = 0;
  uint64_t dropped_line_count_ = 0;
  State state_ = State::NotStarted;
};

}  // namespace mcsidecar
