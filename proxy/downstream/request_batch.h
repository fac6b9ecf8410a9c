// The unit of work of a client connection: the commands that were parsed in one pass, with one
// entry for each key. A multiget or a pipelined run is one batch, and a single command is a batch
// of one. Commands, entries and keys are in one arena, which is freed with the batch.
#pragma once

#include "proxy/base/arena.h"
#include "proxy/base/time.h"
#include "proxy/protocol/client/client_codec.h"
#include "routing/call.h"

namespace mcsidecar {

struct RouteEntry;

// The per-key state of a BatchEntry. It is a separate base so that it precedes the Call, whose last
// bytes are seldom used.
struct EntryState {
  enum class State : uint8_t {
    Queued,    // Not submitted yet.
    Running,   // Submitted to its route.
    Deferred,  // A fetch whose value was discarded for lack of memory. It is submitted again.
    Complete,
  };

  Command* command;
  struct BatchEntry* next = nullptr;  // In the order of the client's requests, across batches.
  RouteEntry* route = nullptr;        // Null for a command without a key or a route.
  Instant completion_time;
  uint32_t reserved_bytes = 0;  // From the MemoryScheduler, while it is running.
  State state = State::Queued;
  bool is_last_key = true;  // Of its command.
  bool is_reservation_estimated = false;
  uint8_t refetch_count = 0;
};

struct BatchEntry : EntryState, Call {
  BatchEntry(Command& parent_command, const HashedKey& key, ClientContext& sender)
      : EntryState{&parent_command}, Call(parent_command.request, key, &sender) {}
};

class RequestBatch : public ListHook<RequestBatch> {
 public:
  RequestBatch(MemoryPool& memory, ClientContext& client, Instant now)
      : start_time_(now), client_(client), arena_(memory) {}
  ~RequestBatch();

  // Starts a command. Consecutive get lines of the same form share one Command.
  void add_command(Command&& command);

  // Adds an entry for the latest command, with a copy of `key`.
  [[gnu::always_inline]] void add_key(std::string_view key, bool is_last_key) {
    char* storage = arena_.allocate(sizeof(BatchEntry) + key.size());
    char* key_copy = storage + sizeof(BatchEntry);
    write_text(key_copy, ShortString{key});
    auto* entry = new (storage)
        BatchEntry(*last_command_, {{key_copy, key.size()}, hash_bytes(key)}, client_);
    entry->is_last_key = is_last_key;
    (last_entry_ == nullptr ? first_entry_ : last_entry_->next) = entry;
    last_entry_ = entry;
    ++size_;
  }

  // Calls `visit` for each distinct Command, in order.
  void visit_commands(auto visit) const {
    for (LinkedCommand* command = first_command_; command != nullptr; command = command->next) {
      visit(static_cast<Command&>(*command));
    }
  }

  size_t size() const { return size_; }
  BatchEntry* first_entry() const { return first_entry_; }
  BatchEntry* last_entry() const { return last_entry_; }
  Instant start_time() const { return start_time_; }
  // Whether any command is a fetch; and whether any has an effect, which is all but Get and None.
  bool has_fetches() const { return has_fetches_; }
  bool has_effects() const { return has_effects_; }
  // The total size of the values of its stores.
  size_t value_bytes() const { return value_bytes_; }

 private:
  struct LinkedCommand : Command {
    LinkedCommand* next = nullptr;
  };

  Instant start_time_;
  ClientContext& client_;
  Arena arena_;
  LinkedCommand* first_command_ = nullptr;
  LinkedCommand* last_command_ = nullptr;
  BatchEntry* first_entry_ = nullptr;
  BatchEntry* last_entry_ = nullptr;
  size_t size_ = 0;
  size_t value_bytes_ = 0;
  bool has_fetches_ = false;
  bool has_effects_ = false;
};

}  // namespace mcsidecar
