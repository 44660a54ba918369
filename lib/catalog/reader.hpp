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
  static Record load(std::string_view file, Stored<Record> stored,
                     std::uint32_t file_version = version) {
    Record record;
    Reader(file, stored.offset, file_version).read(record);
    return record;
  }

  static Header header_of(std::string_view file) {
    Header header{};
    if (file.size() >= sizeof header) std::memcpy(&header, file.data(), sizeof header);
    return header;
  }

  static Root load_root(std::string_view file) {
    const Header header = header_of(file);
    if (header.magic != magic) fail(WW_ERROR_BAD_FILE, "this is not a Warpwright catalog");
    if (header.version < 1 || header.version > version) {
      fail(WW_ERROR_BAD_FILE, "the catalog has format version ", header.version,
           ", but this runtime reads up to ", version, "; generate it with this release");
    }
    if (header.bytes != file.size()) {
      fail(WW_ERROR_BAD_FILE, "the catalog has ", file.size(), " bytes, but should have ",
           header.bytes, "; generate it again");
    }
    return load(file, Stored<Root>{header.root}, header.version);
  }

 private:
  Reader(std::string_view file, std::size_t position, std::uint32_t file_version)
      : file_(file), position_(position), version_(file_version) {}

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
      const auto read_all = [this](auto&... field) { (this->read(field), ...); };
      std::apply(read_all, fields(value));
      if constexpr (requires { fields_since_version_2(value); }) {
        if (version_ >= 2) std::apply(read_all, fields_since_version_2(value));
      }
      if constexpr (requires { fields_since_version_3(value); }) {
        if (version_ >= 3) std::apply(read_all, fields_since_version_3(value));
      }
    }
  }

  template <typename Number, typename Value>
  void read_at_most(Value& value, Value most) {
    Number number = 0;
    read(number);
    require(number <= static_cast<Number>(most));
    value = static_cast<Value>(number);
  }

  void read(bool& value) { read_at_most<std::uint8_t>(value, true); }
  void read(ww_field_role& value) { read_at_most<std::uint32_t>(value, WW_FIELD_MODE); }
  void read(ww_access& value) { read_at_most<std::uint32_t>(value, WW_UPDATE); }
  void read(ww_type& value) { read_at_most<std::uint32_t>(value, WW_TYPE_I64); }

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

  template <typename Key, typename Value, typename Less>
  void read(std::map<Key, Value, Less>& map) {
    for (std::size_t left = read_count(); left > 0; --left) {
      Key key;
      read(key);
      read(map.emplace_hint(map.end(), std::move(key), Value{})->second);
    }
  }

  std::string_view file_;
  std::size_t position_;
  std::uint32_t version_;
};

}  // namespace warpwright::runtime::format
