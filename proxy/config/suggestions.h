// Suggests the intended spelling of an unknown key, value or name.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace mcsidecar {

// The candidate that `word` is probably a misspelling of, or an empty view.
std::string_view find_closest_match(std::string_view word,
                                    std::span<const std::string_view> candidates);

// `did you mean "x"?` if a candidate is close to `word`; otherwise a list of the candidates.
std::string format_suggestion(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace mcsidecar
