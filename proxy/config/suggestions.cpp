#include "proxy/config/suggestions.h"

#include <algorithm>
#include <vector>

#include "proxy/base/format.h"
#include "proxy/base/string_util.h"
#include "proxy/config/scalars.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxWordSize = 64;
constexpr size_t kMaxListedCandidates = 32;

// The optimal string alignment distance: an insertion, a deletion, a substitution and a
// transposition of adjacent characters each cost 1.
size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t substitution = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, substitution});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string_view find_closest_match(std::string_view word,
                                    std::span<const std::string_view> candidates) {
  if (word.size() > kMaxWordSize) return {};
  std::string_view best_match;
  size_t best_distance = std::max<size_t>(1, word.size() / 3) + 1;
  for (const std::string_view candidate : candidates) {
    const size_t distance = compute_edit_distance(to_lower_case(word),
                                                  to_lower_case(candidate.substr(0, kMaxWordSize)));
    if (distance < best_distance) {
      best_distance = distance;
      best_match = candidate;
    }
  }
  return best_match;
}

std::string format_suggestion(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string_view match = find_closest_match(word, candidates);
  if (!match.empty()) return format_string("did you mean {}?", quote_value(match));
  const size_t listed_count = std::min(candidates.size(), kMaxListedCandidates);
  return format_string("the choices are {}{}", join_strings(candidates.first(listed_count), ", "),
                       listed_count < candidates.size() ? ", ..." : "");
}

}  // namespace mcsidecar
