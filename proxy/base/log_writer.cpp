#include "proxy/base/log_writer.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

namespace mcsidecar {

namespace {

// Blocks until all of `bytes` are written. Returns false on a write error. It avoids stdio, whose
// stream lock exit() may wait for.
bool write_to_standard_error(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(STDERR_FILENO, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (written < 0 && errno == EAGAIN) {
      // The parent process set O_NONBLOCK on the descriptor.
      pollfd request{.fd = STDERR_FILENO, .events = POLLOUT};
      ::poll(&request, 1, -1);
    } else if (written == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

void LogWriter::start() {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::NotStarted) return;
  std::thread(&LogWriter::write_lines, this).detach();
  state_ = State::Idle;
}

void LogWriter::enqueue(std::string line) {
  {
    const std::scoped_lock lock(mutex_);
    queued_bytes_ += line.size();
    lines_.push_back(std::move(line));
    for (; queued_bytes_ > max_queued_bytes_; ++dropped_line_count_) pop_oldest_line();
  }
  line_queued_.notify_one();
}

void LogWriter::flush(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  const auto is_drained = [this] { return lines_.empty() && state_ != State::Writing; };
  if (is_drained()) return;
  lock.unlock();
  try {
    start();
  } catch (const std::system_error&) {
    // At the process's thread limit, a blocking write is the only way to report the failed start.
    for (lock.lock(); !lines_.empty();) write_to_standard_error(pop_oldest_line());
    return;
  }
  lock.lock();
  queue_drained_.wait_for(lock, timeout, is_drained);
}

uint64_t LogWriter::get_dropped_line_count() {
  const std::scoped_lock lock(mutex_);
  return dropped_line_count_;
}

std::string LogWriter::pop_oldest_line() {
  std::string line = std::move(lines_.front());
  lines_.pop_front();
  queued_bytes_ -= line.size();
  return line;
}

// One write() for each line, so that lines of up to PIPE_BUF bytes are not interleaved with the
// output of another process on the same pipe.
void LogWriter::write_lines() {
  pthread_setname_np(pthread_self(), "log-writer");
  std::unique_lock lock(mutex_);
  while (true) {
    line_queued_.wait(lock, [this] { return !lines_.empty(); });
    const std::string line = pop_oldest_line();
    state_ = State::Writing;
    lock.unlock();
    const bool is_written = write_to_standard_error(line);
    lock.lock();
    state_ = State::Idle;
    if (!is_written) ++dropped_line_count_;
    if (lines_.empty()) queue_drained_.notify_all();
  }
}

}  // namespace mcsidecar
