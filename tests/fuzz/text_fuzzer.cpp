// The text and meta protocols, through a session.
#include "tests/fuzz/fuzz.h"

void mcsidecar::fuzz_input(std::string_view input) {
  const std::string bytes = expand_runs(input);
  if (bytes.starts_with('\x80')) return;  // That would select the binary protocol.
  const std::string replies = check_session(bytes);
  require_property(replies.empty() || replies.ends_with("\r\n"), "no reply is truncated");
}
