#include "proxy/base/format.h"

namespace mcsidecar {

std::string vformat_string(std::string_view format, std::format_args args) {
  return std::vformat(format, args);
}

}  // namespace mcsidecar
