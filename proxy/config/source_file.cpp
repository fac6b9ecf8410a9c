#include "proxy/config/source_file.h"

#include <array>
#include <filesystem>
#include <fstream>

#include "proxy/base/hash.h"

namespace mcsidecar {
namespace {

constexpr size_t kMaxFileSize = size_t{1} << 20;

bool is_regular_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

FileContent read_content(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> buffer{}; file && text.size() <= kMaxFileSize;) {
    file.read(buffer.data(), buffer.size());
    text.append(buffer.data(), static_cast<size_t>(file.gcount()));
  }
  if (text.size() > kMaxFileSize) return std::unexpected("the file is larger than 1MiB");
  if (!file.eof()) {
    return std::unexpected("cannot read the file: " + std::generic_category().message(errno));
  }
  return text;
}

}  // namespace

const FileContent& SourceFileCache::read_file(const std::string& path) {
  const auto [entry, is_new] = contents_.try_emplace(path);
  FileContent& content = entry->second;
  if (is_new) {
    content = read_content(path);
    files_.push_back({path, content && is_regular_file(path) ? hash_bytes(*content) : 0});
  }
  return content;
}

SourceFile hash_file(const std::string& path) {
  if (!is_regular_file(path)) return {path};
  const FileContent content = read_content(path);
  return {path, content ? hash_bytes(*content) : 0};
}

}  // namespace mcsidecar
