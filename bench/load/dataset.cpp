#include "bench/load/dataset.h"

#include <algorithm>
#include <cmath>

namespace mcsidecar::bench {
namespace {

std::string make_key(const Options& options, uint32_t id) {
  std::string key = options.prefix;
  if (options.families > 1) key += std::to_string(id % options.families) + ':';
  std::string digits = std::to_string(id);
  key.resize(std::max<size_t>(key.size() + digits.size(), options.key_size) - digits.size(), '0');
  return key + digits;
}

// Words from a small vocabulary, so that values compress as text does.
std::string make_text(size_t size, std::mt19937_64& random) {
  std::vector<std::string> words(256);
  for (std::string& word : words) {
    word.resize(3 + random() % 8);
    for (char& letter : word) letter = static_cast<char>('a' + random() % 26);
    word += ' ';
  }
  std::string text;
  while (text.size() < size) text += words[random() % words.size()];
  return text;
}

}  // namespace

Dataset::Dataset(const Options& options)
    : value_size_(options.value_size), is_picked_(options.keys) {
  text_ = make_text(options.keys + value_size_, random_);
  double sum = 0;
  for (uint32_t id = 0; id < options.keys; ++id) {
    keys_.push_back(make_key(options, id));
    if (options.zipf > 0) cumulative_weights_.push_back(sum += std::pow(id + 1, -options.zipf));
  }
}

uint32_t Dataset::pick_id() {
  if (cumulative_weights_.empty()) return static_cast<uint32_t>(draw_uniform() * size());
  auto found =
      std::ranges::lower_bound(cumulative_weights_, draw_uniform() * cumulative_weights_.back());
  return static_cast<uint32_t>(found - cumulative_weights_.begin());
}

const std::vector<uint32_t>& Dataset::pick_ids(uint32_t count) {
  picked_.clear();
  while (picked_.size() < count) {
    uint32_t id = pick_id();
    if (!is_picked_[id]) picked_.push_back(id);
    is_picked_[id] = true;
  }
  for (uint32_t id : picked_) is_picked_[id] = false;
  return picked_;
}

}  // namespace mcsidecar::bench
