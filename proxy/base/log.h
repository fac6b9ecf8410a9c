// Asynchronous logging to standard error. Log state changes, never a request, a value or a secret.
// Every function is thread-safe, and none but flush_log() waits for standard error.
#pragma once

#include <cstdint>
#include <format>
#include <string_view>

#include "proxy/base/format.h"

namespace mcsidecar {

enum class LogLevel : uint8_t { Info, Warning, Error, Off };
enum class LogFormat : uint8_t { Text, Json };

struct alignas(2) LogOptions {
  LogLevel level = LogLevel::Info;  // The minimum level that is logged.
  LogFormat format = LogFormat::Text;
};

// Logging is off until the first call, which starts the writer thread.
void configure_logging(LogOptions options);

// Queues one log line. A `message` of more than 4 KiB is truncated and ends in "...".
void log_line(LogLevel level, std::string_view message);

template <typename... Args>
void log(LogLevel level, std::format_string<const Args&...> format, const Args&... args) {
  log_line(level, format_string(format, args...));
}

// Queues `message` as plain text, without a timestamp or level and regardless of LogOptions. For
// errors that prevent a start.
void log_plain_line(std::string_view message);

// Waits until the queued lines are written, for at most 500 ms. Call it before exiting.
void flush_log();

// The number of lines lost because the queue was full or a write failed.
uint64_t get_dropped_log_line_count();

}  // namespace mcsidecar
