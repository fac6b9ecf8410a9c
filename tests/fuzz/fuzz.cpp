#include "tests/fuzz/fuzz.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "proxy/base/string_util.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer fixes the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mcsidecar::fuzz_input({reinterpret_cast<const char*>(data), size});
  return 0;
}

// MemoryPool poisons free blocks. LSan reports them as leaks unless it follows their list pointers.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __lsan_default_options() {
  return "use_poisoned=1";
}

namespace mcsidecar {

void require_property(bool condition, const char* property) {
  if (condition) return;
  std::fprintf(stderr, "Property violated: %s\n", property);
  std::abort();
}

void require_equal(std::string_view first, std::string_view second, const char* property) {
  if (first == second) return;
  for (const std::string_view text : {first, second}) {
    std::fprintf(stderr, "%zu bytes: %s\n", text.size(),
                 escape_bytes(text.substr(0, 2000)).c_str());
  }
  require_property(false, property);
}

std::string expand_runs(std::string_view input) {
  constexpr size_t kMaxExpandedSize = 40'000;
  std::string bytes;
  for (size_t offset = 0; offset < input.size(); ++offset) {
    if (input[offset] != '\xfe' || offset + 2 >= input.size() || bytes.size() > kMaxExpandedSize) {
      bytes += input[offset];
      continue;
    }
    const size_t root = static_cast<uint8_t>(input[offset + 1]) % 64;
    bytes.append(10 * root * root, input[offset + 2]);
    offset += 2;
  }
  return bytes;
}

}  // namespace mcsidecar
