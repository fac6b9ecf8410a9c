#include "proxy/base/escape.h"

#include <boost/nowide/utf/utf.hpp>

#include "proxy/base/format.h"

namespace mcsidecar {

std::string quote_text(std::string_view bytes) {
  namespace utf = boost::nowide::utf;
  std::string text = "\"";
  for (const char* position = bytes.begin(); position != bytes.end();) {
    const char* next = position;
    const utf::code_point code = utf::utf_traits<char>::decode(next, bytes.end());
    if (!utf::is_valid_codepoint(code) || code < ' ' || code == 0x7f) {
      text += format_string("\\\\x{:02x}", static_cast<unsigned char>(*position++));
      continue;
    }
    if (code == '"' || code == '\\') text += '\\';
    text.append(position, next);
    position = next;
  }
  return text + '"';
}

}  // namespace mcsidecar
