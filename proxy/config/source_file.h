// Reads the configuration file and the files that it names, and records a hash of each so that a
// later change can be detected.
#pragma once

#include <cstdint>
#include <expected>
#include <map>
#include <string>
#include <vector>

namespace mcsidecar {

struct SourceFile {
  std::string path;
  uint64_t hash = 0;  // Of the content. 0 if the file is unreadable or not a regular file.

  bool operator==(const SourceFile&) const = default;
};

// The file's content, or an error message. The message never includes the path, which may be a
// secret that was pasted into a setting such as `password_file`.
using FileContent = std::expected<std::string, std::string>;

// The files of one load.
class SourceFileCache {
 public:
  // Reads each path only once, however many settings or aliases name it.
  const FileContent& read_file(const std::string& path);
  // In order of first use. Includes unreadable files, which may be created later.
  const std::vector<SourceFile>& files() const { return files_; }

 private:
  std::map<std::string, FileContent> contents_;  // By path.
  std::vector<SourceFile> files_;
};

// Opens `path` again, so it follows a ConfigMap's replaced symlink, which an inotify watch on the
// file would not. It does not open a pipe, which can be read only once.
SourceFile hash_file(const std::string& path);

}  // namespace mcsidecar
