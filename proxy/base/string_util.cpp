#include "proxy/base/string_util.h"

#include <cctype>

#include "proxy/base/format.h"

namespace mcsidecar {

std::string to_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string escape_bytes(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const bool is_printable = byte >= ' ' && byte <= '~' && byte != '\\';
    text += is_printable ? std::string(1, byte)
                         : format_string("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

}  // namespace mcsidecar
