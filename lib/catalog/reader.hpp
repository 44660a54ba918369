// Decodes the records of a binary catalog, checking every offset against its size.
#pragma once

#include <cstring>
#include <type_traits>

#include "lib/catalog/format.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime::format {

class Reader {
 public:
  template <typename Record>
  static Record load(std::string_view file, Stored<Record> stored) {
    Record record;
    Reader(file, stored.offset).read(record);
    return record;
  }

  static Root load_root(std::string_view file) {
    Header header{};
    if (file.size() >= sizeof header) std::memcpy(&header, file.data(), sizeof header);
    if (header.magic != magic) fail(WW_ERROR_BAD_FILE, "this is not a Warpwright catalog");
    if (header.version != version) {
      fail(WW_ERROR_BAD_FILE, "the catalog has format version ", header.version,
           ", but this runtime reads version ", version, "; generate it with this release");
    }
    if (header.bytes != file.size()) {
      fail(WW_ERROR_BAD_FILE, "the catalog has ", file.size(), " bytes, but should have ",
           header.bytes, "; generate it again");
    }
    return load(file, Stored<Root>{header.root});
  }

 private:
  Reader(std::string_view file, std::size_t position) : file_(file), position_(position) {}

  static void require(bool sound) {
    if (!sound) fail(WW_ERROR_BAD_FILE, "the catalog is damaged; generate it again");
  }

  template <typename Value>
  void read(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      require(position_ + sizeof value <= file_.size());
      std::memcpy(&value, file_.data() + position_, sizeof value);
      position_ += sizeof value;
    } else {
      std::apply([this](auto&... field) { (this->read(field), ...); }, fields(value));
    }
  }

  std::size_t read_word() {
    std::uint32_t word = 0;
    read(word);
    return word;
  }

  std::size_t read_count() {
    const std::size_t count = read_word();
    require(count <= (file_.size() - position_) / 8);  // No item is smaller.
    return count;
  }

  void read(Text& text) {
    const std::size_t offset = read_word();
    const std::size_t length = read_word();
    require(offset + length < file_.size() && file_[offset + length] == '\0');
    text = file_.substr(offset, length);
  }

  void read(std::string& string) {
    Text text;
    read(text);
    string = text;
  }

  // Checking its last byte, as for text, would page in a part of every image.
  void read(Kernel& kernel) {
    read(kernel.name);
    const std::size_t offset = read_word();
    const std::size_t length = read_word();
    require(offset + length < file_.size());
    kernel.image = file_.substr(offset, length);
  }

  template <typename Record>
  void read(Stored<Record>& stored) {
    read(stored.offset);
  }

  template <typename Item, std::size_t Count>
  void read(std::array<Item, Count>& items) {
    for (Item& item : items) read(item);
  }

  template <typename Item>
  void read(std::vector<Item>& items) {
    items.resize(read_count());
    for (Item& item : items) read(item);
  }

  template <typename Key, typename Value>
  void read(std::map<Key, Value>& map) {
    for (std::size_t left = read_count(); left > 0; --left) {
      Key key;
      read(key);
      read(map.emplace_hint(map.end(), std::move(key), Value{})->second);
    }
  }

  std::string_view file_;
  std::size_t position_;
};

}  // namespace warpwright::runtime::format
