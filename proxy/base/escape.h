// Formats arbitrary bytes as one double-quoted line of valid UTF-8, for a JSON string or a
// Prometheus label. Control characters and invalid UTF-8 bytes are escaped as the text \xNN.
#pragma once

#include <string>
#include <string_view>

namespace mcsidecar {

std::string quote_text(std::string_view bytes);

}  // namespace mcsidecar
