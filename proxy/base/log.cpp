#include "proxy/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>

#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include "proxy/base/escape.h"
#include "proxy/base/log_writer.h"

namespace mcsidecar {

namespace {

constexpr size_t kMaxMessageSize = 4096;
constexpr size_t kMaxQueuedBytes = size_t{256} << 10;
constexpr std::chrono::milliseconds kFlushTimeout{500};

std::atomic<LogOptions> current_options = LogOptions{.level = LogLevel::Off};

// Never destroyed, because its thread may still be blocked in write() when the process exits.
LogWriter& get_writer() {
  static auto* const writer = new LogWriter(kMaxQueuedBytes);
  return *writer;
}

// Formats on the calling thread and queues the line. spdlog::async_logger is not used because, in
// spdlog 1.10, its thread wakes every 10 s, its queue preallocates about 400 bytes for each line,
// and its destructor waits for a blocked write without a timeout.
class AsyncSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit AsyncSink(const char* pattern)
      : base_sink(
            std::make_unique<spdlog::pattern_formatter>(pattern, spdlog::pattern_time_type::utc)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    get_writer().enqueue({line.data(), line.size()});
  }

  void flush_() override {}
};

std::string truncate_message(std::string_view message) {
  if (message.size() <= kMaxMessageSize) return std::string(message);
  constexpr std::string_view kEllipsis = "...";
  size_t size = kMaxMessageSize - kEllipsis.size();
  // Do not split a UTF-8 sequence, which has up to three continuation bytes.
  for (int count = 0; count < 3 && (message[size] & 0xC0) == 0x80; ++count) --size;
  return std::string(message.substr(0, size)).append(kEllipsis);
}

spdlog::logger& get_logger(LogFormat format) {
  if (format == LogFormat::Text) {
    static spdlog::logger text("text", std::make_shared<AsyncSink>("%Y-%m-%dT%H:%M:%S.%eZ %l %v"));
    return text;
  }
  static spdlog::logger json(
      "json",
      std::make_shared<AsyncSink>(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})"));
  return json;
}

}  // namespace

void configure_logging(LogOptions options) {
  get_writer().start();
  current_options = options;
}

void log_line(LogLevel level, std::string_view message) {
  constexpr std::array kSpdlogLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  const LogOptions options = current_options;
  if (level < options.level) return;

  std::string text = truncate_message(message);
  if (options.format == LogFormat::Json) text = quote_text(text);
  get_logger(options.format)
      .log(kSpdlogLevels.at(std::to_underlying(level)), spdlog::string_view_t(text));
}

void log_plain_line(std::string_view message) {
  get_writer().enqueue(truncate_message(message) + '\n');
}

void flush_log() {
  get_writer().flush(kFlushTimeout);
}

uint64_t get_dropped_log_line_count() {
  return get_writer().get_dropped_line_count();
}

}  // namespace mcsidecar
