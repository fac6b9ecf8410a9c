#include "tests/unit/support/fake_item_store.h"

#include "proxy/base/string_util.h"

namespace mcsidecar {

namespace {

using Item = FakeItemStore::Item;

void write_item(Item& item, std::string_view value, uint32_t flags, int32_t ttl) {
  item.exists = true;
  item.value = value;
  item.flags = flags;
  item.ttl = ttl;
  ++item.cas;
}

Status apply_store(const Request& request, Item& item) {
  if (request.value_rejection == ValueRejection::TooLarge) {
    if (request.overwrites()) item.exists = false;
    return Status::TooLarge;
  }
  const bool is_concatenation =
      request.mode == StoreMode::Append || request.mode == StoreMode::Prepend;
  if (request.cas && !item.exists && !is_concatenation) return Status::Miss;
  if (request.mode != StoreMode::Set && item.exists == (request.mode == StoreMode::Add)) {
    return Status::NotStored;
  }
  if (is_concatenation) {
    const size_t offset = request.mode == StoreMode::Append ? item.value.size() : 0;
    item.value.insert(offset, request.value.view());
    ++item.cas;
  } else {
    write_item(item, request.value.view(), request.flags, request.ttl.value_or(0));
  }
  return Status::Ok;
}

Status apply_arithmetic(const Request& request, Item& item) {
  if (!item.exists) {
    if (!request.create_ttl) return Status::Miss;
    write_item(item, std::to_string(request.initial), 0, *request.create_ttl);
    return Status::Ok;
  }
  const auto old_value = parse_number<uint64_t>(item.value);
  if (!old_value) return Status::NonNumeric;
  const uint64_t new_value = request.op == Op::Increment
                                 ? *old_value + request.delta
                                 : *old_value - std::min(*old_value, request.delta);
  write_item(item, std::to_string(new_value), item.flags, request.ttl.value_or(item.ttl));
  return Status::Ok;
}

Status apply_request(const Request& request, Item& item) {
  const bool is_write = request.op != Op::Get && request.op != Op::Touch;
  if (is_write && item.exists && request.cas && request.cas != item.cas) return Status::Exists;
  if (request.op == Op::Store) return apply_store(request, item);
  if (request.is_arithmetic()) return apply_arithmetic(request, item);
  if (!item.exists) return Status::Miss;
  if (request.op == Op::Delete) item.exists = false;
  if (request.op == Op::Touch) item.ttl = request.ttl.value_or(item.ttl);
  return Status::Ok;
}

}  // namespace

Reply FakeItemStore::execute(const Request& request, std::string_view key, FieldMask fields,
                             MemoryPool& memory) {
  if (request.op == Op::Flush) {
    for (auto& [name, item] : items_) item.exists = false;
  }
  if (!request.has_key()) return {};
  const bool may_create = request.op == Op::Store || request.is_arithmetic();
  if (!may_create && find(key) == nullptr) return {.status = Status::Miss};

  Item& item = get_or_create(key);
  Reply reply{.status = apply_request(request, item)};
  if (!reply.ok()) return reply;
  reply.present_fields = fields & ~kRecacheState;
  if ((reply.present_fields & kFlags) != 0) reply.flags = item.flags;
  if ((reply.present_fields & kCas) != 0) reply.cas = item.cas;
  if ((reply.present_fields & kTtl) != 0 && item.ttl != 0) reply.ttl = item.ttl;
  if ((reply.present_fields & (kValue | kSize)) != 0)
    reply.size = static_cast<uint32_t>(item.value.size());
  if ((reply.present_fields & kValue) != 0) reply.value = SharedBuffer(memory, item.value);
  return reply;
}

void FakeItemStore::put(std::string_view key, std::string_view value, uint32_t flags, int32_t ttl) {
  write_item(get_or_create(key), value, flags, ttl);
}

const FakeItemStore::Item* FakeItemStore::find(std::string_view key) const {
  const auto found = items_.find(key);
  return found != items_.end() && found->second.exists ? &found->second : nullptr;
}

std::vector<std::string> FakeItemStore::find_keys(std::string_view substring) const {
  std::vector<std::string> keys;
  for (const auto& [key, item] : items_) {
    if (item.exists && key.contains(substring)) keys.push_back(key);
  }
  return keys;
}

FakeItemStore::Item& FakeItemStore::get_or_create(std::string_view key) {
  const auto found = items_.find(key);
  return found != items_.end() ? found->second : items_[std::string(key)];
}

}  // namespace mcsidecar
