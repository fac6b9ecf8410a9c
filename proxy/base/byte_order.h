// Big-endian integers, and conversions between packed structs and bytes.
#pragma once

#include <boost/endian/buffers.hpp>
#include <cstring>
#include <string_view>

namespace mcsidecar {

using Big16 = boost::endian::big_uint16_buf_t;
using Big32 = boost::endian::big_uint32_buf_t;
using Big64 = boost::endian::big_uint64_buf_t;

// `bytes` must have at least sizeof(T) bytes.
template <typename T>
T load_bytes(std::string_view bytes) {
  T value;
  std::memcpy(&value, &bytes.front(), sizeof value);
  return value;
}

template <typename T>
std::string_view view_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace mcsidecar
