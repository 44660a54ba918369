// Encodes the records of a binary catalog.
#pragma once

#include <string>
#include <type_traits>
#include <unordered_map>

#include "lib/catalog/format.hpp"

namespace warpwright::runtime::format {

class Writer {
 public:
  explicit Writer(std::size_t header_bytes = 0) : file_(header_bytes, '\0') {}

  // Large text goes in ahead of the records that refer to it, so that those lie together.
  void add_text(Text text, std::size_t alignment = 1) {
    place(std::string(text) + '\0', alignment);
  }

  template <typename Record>
  Stored<Record> store(Record record) {
    std::string bytes;
    write(bytes, record);
    return {place(bytes)};
  }

  // Its offsets are right if it has at most 4 GiB.
  std::string finish() { return std::move(file_); }

 private:
  // Equal bytes are stored once.
  std::uint32_t place(const std::string& bytes, std::size_t alignment = 1) {
    const auto [entry, fresh] = placed_.try_emplace(bytes);
    if (fresh) {
      file_.resize((file_.size() + alignment - 1) / alignment * alignment);
      entry->second = static_cast<std::uint32_t>(file_.size());
      file_ += bytes;
    }
    return entry->second;
  }

  template <typename Value>
  void write(std::string& out, Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      out.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      const auto write_all = [&](auto&... field) { (write(out, field), ...); };
      std::apply(write_all, fields(value));
      if constexpr (requires { fields_since_version_2(value); }) {
        std::apply(write_all, fields_since_version_2(value));
      }
      if constexpr (requires { fields_since_version_3(value); }) {
        std::apply(write_all, fields_since_version_3(value));
      }
    }
  }

  void write_word(std::string& out, std::size_t value) {
    auto word = static_cast<std::uint32_t>(value);
    write(out, word);
  }

  void write(std::string& out, Text& text) {
    write_word(out, place(std::string(text) + '\0'));
    write_word(out, text.size());
  }

  void write(std::string& out, std::string& string) {
    Text text = string;
    write(out, text);
  }

  template <typename Record>
  void write(std::string& out, Stored<Record>& stored) {
    write(out, stored.offset);
  }

  template <typename Item, std::size_t Count>
  void write(std::string& out, std::array<Item, Count>& items) {
    for (Item& item : items) write(out, item);
  }

  template <typename Item>
  void write(std::string& out, std::vector<Item>& items) {
    write_word(out, items.size());
    for (Item& item : items) write(out, item);
  }

  template <typename Key, typename Value, typename Less>
  void write(std::string& out, std::map<Key, Value, Less>& map) {
    write_word(out, map.size());
    for (auto& [fixed_key, value] : map) {
      Key key = fixed_key;
      write(out, key);
      write(out, value);
    }
  }

  std::string file_;
  std::unordered_map<std::string, std::uint32_t> placed_;
};

}  // namespace warpwright::runtime::format
