// Support code for the fuzz targets. A target is a NAME_fuzzer.cpp that defines fuzz_input(), with
// its dictionary in NAME.dict. Run them with `./dev fuzz`.
#pragma once

#include <string>
#include <string_view>

namespace mcsidecar {

class EngineHarness;

void fuzz_input(std::string_view input);

// Aborts, so that libFuzzer keeps the input, if `property` is violated.
void require_property(bool condition, const char* property);
void require_equal(std::string_view first, std::string_view second, const char* property);

// Expands the bytes FE N C to 10 * N * N copies of C, so that a short input reaches the size
// limits.
std::string expand_runs(std::string_view input);

// Sends `bytes` to an engine twice: in one read, then fragmented with delayed nodes and short
// writes. Checks that the replies are equal and that no memory leaks, and returns the replies.
std::string check_session(std::string_view bytes);
// The same, on an engine with another configuration.
std::string check_session(EngineHarness& harness, std::string_view bytes);

// Parses a node's replies in one read and fragmented, and checks that the results are equal. The
// first bytes of `input` select the client commands, and the remainder is the replies.
void check_node_replies(std::string_view input, bool is_binary);

}  // namespace mcsidecar
