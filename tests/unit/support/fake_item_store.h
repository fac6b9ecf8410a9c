// The in-memory item store of a fake node. Items do not expire, and the meta protocol's
// lease states are not modelled. Once a key has been stored, using it again does not allocate.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proxy/protocol/message.h"

namespace mcsidecar {

class FakeItemStore {
 public:
  struct Item {
    bool exists = false;
    std::string value;
    uint32_t flags = 0;
    int32_t ttl = 0;
    uint64_t cas = 0;  // Counts this key's writes, so it does not depend on other keys' order.
  };

  // Executes `request` on `key`. The reply has only the fields in `fields`.
  Reply execute(const Request& request, std::string_view key, FieldMask fields, MemoryPool& memory);

  void put(std::string_view key, std::string_view value, uint32_t flags = 0, int32_t ttl = 0);
  // Returns null if `key` is absent.
  const Item* find(std::string_view key) const;
  // Returns the item's value, or "absent".
  std::string get_value(std::string_view key) const {
    const Item* item = find(key);
    return item == nullptr ? "absent" : item->value;
  }
  // Returns the keys of the existing items that contain `substring`, in sorted order.
  std::vector<std::string> find_keys(std::string_view substring) const;

 private:
  Item& get_or_create(std::string_view key);

  std::map<std::string, Item, std::less<>> items_;
};

}  // namespace mcsidecar
