// An in-memory model of a memcached node. It implements the commands that sidecars send, throws on
// any other, and records every change for the checkers. test_model.py compares it with memcached.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/clock.h"

namespace mcsidecar::sim {

class ModelNode {
 public:
  struct Item {
    std::string value;
    uint32_t flags = 0;
    int64_t expiry_time = 0;  // Unix time, or 0 for no expiry.
    uint64_t cas = 0;
  };
  struct Change {
    enum class Kind : uint8_t { Stored, Incremented, Touched, Removed };
    Time time;
    Kind kind;
    std::string key;
    std::string value_prefix;  // The first bytes of the value sent, or an increment's delta.
    int64_t ttl = 0;
  };

  ModelNode(const Clock& clock, bool has_cas, size_t item_size_limit)
      : clock_(clock), has_cas_(has_cas), item_size_limit_(item_size_limit) {}

  // Executes and erases the complete commands at the start of `input`. Returns their replies.
  std::string execute_commands(std::string& input);
  void restart();
  void evict(size_t random_value);

  Item* find(std::string_view key);
  const std::vector<Change>& changes() const { return changes_; }

 private:
  struct Command;
  enum class Result : uint8_t { Stored, NotStored, Exists, NotFound };

  std::string execute_command(const Command& command);
  std::string execute_classic_get(const Command& command);
  std::string execute_classic_store(const Command& command);
  std::string execute_meta_get(const Command& command);
  std::string execute_meta_set(const Command& command);
  std::string execute_meta_delete(const Command& command);
  std::string execute_meta_arithmetic(const Command& command);
  std::string format_meta_reply(const Command& command, Item& item);
  std::string format_stats(const Command& command) const;

  Result store_item(std::string_view key, char mode, Item item, int64_t ttl,
                    std::optional<uint64_t> cas);
  void touch_item(std::string_view key, Item& item, int64_t ttl);
  void remove_item(std::string key);
  int64_t get_unix_time() const;
  int64_t compute_expiry(int64_t ttl) const;
  uint64_t allocate_cas() { return has_cas_ ? ++last_cas_ : 0; }

  const Clock& clock_;
  bool has_cas_;
  size_t item_size_limit_;
  std::map<std::string, Item, std::less<>> items_;
  std::vector<Change> changes_;
  uint64_t last_cas_ = 0;
  int pid_ = 1;
};

}  // namespace mcsidecar::sim
