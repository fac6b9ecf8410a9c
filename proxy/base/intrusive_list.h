// An intrusive doubly linked list: insertion never allocates.
#pragma once

#include <boost/intrusive/list.hpp>

namespace mcsidecar {

// Derive from one ListHook for each kind of list that an object can be in at the same time. An
// object is unlinked when it is destroyed.
template <typename Tag>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <typename T, typename Tag = T>
class IntrusiveList : public boost::intrusive::list<T, boost::intrusive::base_hook<ListHook<Tag>>,
                                                    boost::intrusive::constant_time_size<false>> {
 public:
  static bool is_linked(const T& item) {
    return static_cast<const ListHook<Tag>&>(item).is_linked();
  }
  static void unlink(T& item) { static_cast<ListHook<Tag>&>(item).unlink(); }

  void push_back_once(T& item) {
    if (!is_linked(item)) this->push_back(item);
  }
  void splice_back(IntrusiveList& other) { this->splice(this->end(), other); }

  // Boost's version also tests for an uninitialized list, which a constructed one never is.
  bool empty() const { return this->begin() == this->end(); }

  // Removes and returns the first item, or null.
  T* take_front() {
    if (empty()) return nullptr;
    T* item = &this->front();
    this->pop_front();
    return item;
  }
};

}  // namespace mcsidecar
