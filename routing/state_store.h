// State that outlives a rebuild of the routes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <typeindex>

namespace mcsidecar {

// Holds at most one object of each type.
class StateStore {
 public:
  // `args` are used only if the object does not exist yet.
  template <typename T, typename... Args>
  T& get_or_create(Args&&... args) {
    std::shared_ptr<void>& object = objects_[typeid(T)];
    if (!object) object = std::make_shared<T>(std::forward<Args>(args)...);
    return *static_cast<T*>(object.get());
  }

 private:
  std::map<std::type_index, std::shared_ptr<void>> objects_;
};

// A hash that includes a RouteId. Tables that routes share accept no other key, so one route never
// finds another route's entry for the same memcached key.
class StateKey {
 public:
  StateKey() = default;

  uint64_t hash() const { return hash_; }
  bool operator==(const StateKey&) const = default;

 private:
  friend struct RouteId;
  explicit StateKey(uint64_t hash) : hash_(hash) {}

  uint64_t hash_ = 0;
};

// Identifies a route across rebuilds.
struct RouteId {
  StateKey make_key(uint64_t hash) const { return StateKey(hash ^ salt); }

  uint64_t salt = 0;  // A hash of the route's prefix and pool name.
};

}  // namespace mcsidecar
