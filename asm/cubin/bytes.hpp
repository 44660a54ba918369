// Little-endian access to untrusted bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace warpwright::sass {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;

// Thrown from deep inside a reader, whose entry point turns it into an Error that names the file.
struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Read>
auto reporting_damage(const std::string& name, Read read) {
  try {
    return read();
  } catch (const Damaged& damage) {
    throw Error(SourceLocation{name}, std::string("the file is damaged: ") + damage.what());
  }
}

inline ByteView slice(ByteView bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw Damaged(std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                  " lie outside the " + std::to_string(bytes.size()) + " that hold them");
  }
  return bytes.subspan(offset, size);
}

template <class T>
T load(ByteView bytes, uint64_t offset) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof(T)).data(), sizeof(T));
  return value;
}

inline std::string_view load_string(ByteView bytes, uint64_t offset) {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const size_t end = all.find('\0', offset);
  if (end == std::string_view::npos) throw Damaged("a name runs past the end of its table");
  return all.substr(offset, end - offset);
}

template <class T>
void store(Bytes& bytes, uint64_t offset, const T& value) {
  slice(bytes, offset, sizeof(T));
  std::memcpy(bytes.data() + offset, &value, sizeof(T));
}

template <class T>
void append(Bytes& bytes, const T& value) {
  bytes.resize(bytes.size() + sizeof(T));
  store(bytes, bytes.size() - sizeof(T), value);
}

inline void append_bytes(Bytes& bytes, ByteView more) {
  bytes.insert(bytes.end(), more.begin(), more.end());
}

inline void append_string(Bytes& bytes, std::string_view text) {
  bytes.insert(bytes.end(), text.begin(), text.end());
  bytes.push_back(0);
}

// FNV-1a, a word at a time. It notices edits; it is no defence against forgery.
inline uint64_t checksum(ByteView bytes) {
  uint64_t sum = 0xcbf29ce484222325 ^ bytes.size();
  for (size_t offset = 0; offset < bytes.size(); offset += 4) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + offset, std::min<size_t>(4, bytes.size() - offset));
    sum = (sum ^ word) * 0x100000001b3;
  }
  return sum;
}

constexpr uint64_t round_up(uint64_t value, uint64_t step) {
  return step == 0 ? value : (value + step - 1) / step * step;
}

}  // namespace warpwright::sass
