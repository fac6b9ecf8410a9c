// Opens connections to one local server. Other hosts are refused, since the load overwrites keys.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

namespace mcsidecar::bench {

// Returns a system call's result, or throws its error.
template <typename T>
T check_syscall(T result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

class Connector {
 public:
  explicit Connector(const std::string& server);

  // Returns a connected socket, which the caller closes.
  int open_connection();

 private:
  sockaddr_storage address_{};
  socklen_t size_;
  uint32_t connection_count_ = 0;
};

}  // namespace mcsidecar::bench
