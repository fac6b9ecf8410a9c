// A node's text and meta replies.
#include "tests/fuzz/fuzz.h"

void mcsidecar::fuzz_input(std::string_view input) {
  check_node_replies(input, false);
}
