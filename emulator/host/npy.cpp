#include "emulator/host/npy.hpp"

#include <fmt/core.h>

#include <charconv>

#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

using sass::Damaged;

constexpr std::string_view magic = "\x93NUMPY";

// The header is a Python dictionary. This finds what stands between `open` and `close` after a key.
std::string_view entry(std::string_view header, const std::string& key, char open, char close) {
  const size_t name = header.find("'" + key + "'");
  const size_t first = name == header.npos ? name : header.find(open, name + key.size() + 2);
  const size_t last = first == header.npos ? first : header.find(close, first + 1);
  if (last == header.npos) throw Damaged("its header has no " + key);
  return trim(header.substr(first + 1, last - first - 1));
}

template <typename Number>
bool read_number(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

Array parse(sass::ByteView file) {
  if (file.size() < magic.size() || std::memcmp(file.data(), magic.data(), magic.size()) != 0) {
    throw Damaged("it is not a .npy file");
  }
  const bool short_header = sass::load<uint8_t>(file, 6) == 1;
  const sass::ByteView bytes = short_header ? sass::slice(file, 10, sass::load<uint16_t>(file, 8))
                                            : sass::slice(file, 12, sass::load<uint32_t>(file, 8));
  const std::string_view header(reinterpret_cast<const char*>(bytes.data()), bytes.size());

  Array array;
  const std::string_view type = entry(header, "descr", '\'', '\'');
  if (type.size() < 3 || (type[0] != '<' && type[0] != '|') ||
      std::string_view("fiubVc").find(type[1]) == type.npos ||
      !read_number(type.substr(2), array.element_bytes)) {
    throw Damaged(fmt::format("its type '{}' is not a little-endian number", type));
  }
  array.kind = type[1];
  if (entry(header, "fortran_order", ':', ',') != "False") throw Damaged("it is in Fortran order");
  for (const std::string& extent : split(entry(header, "shape", '(', ')'), ',')) {
    if (!trim(extent).empty() && !read_number(trim(extent), array.shape.emplace_back())) {
      throw Damaged("its shape is not a list of numbers");
    }
  }
  const sass::ByteView data(bytes.data() + bytes.size(), file.data() + file.size());
  if (data.size() != array.byte_count()) {
    throw Damaged(fmt::format("it holds {} bytes of data, and its shape needs {}", data.size(),
                              array.byte_count()));
  }
  array.data.assign(data.begin(), data.end());
  return array;
}

}  // namespace

uint64_t Array::byte_count() const {
  constexpr uint64_t most = uint64_t{1} << 37;
  uint64_t count = element_bytes;
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count) || count > most) {
      throw Error(Failure::bad_input, "an array of more than 128 GiB does not fit on a device");
    }
  }
  return count;
}

Array parse_npy(sass::ByteView file, const std::string& name) {
  try {
    return parse(file);
  } catch (const Damaged& damage) {
    throw Error(SourceLocation{name}, fmt::format("cannot read the array: {}", damage.what()),
                {"write it with numpy.save, in C order and little-endian"});
  }
}

sass::Bytes format_npy(const Array& array) {
  constexpr size_t preamble = 10, alignment = 64;
  std::string shape;
  for (const uint64_t extent : array.shape) shape += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   array.kind, array.element_bytes, shape);
  header.resize(sass::round_up(preamble + header.size() + 1, alignment) - preamble - 1, ' ');
  header += '\n';

  sass::Bytes file(magic.begin(), magic.end());
  sass::append<uint16_t>(file, 1);  // Version 1.0.
  sass::append<uint16_t>(file, header.size());
  file.insert(file.end(), header.begin(), header.end());
  sass::append_bytes(file, array.data);
  return file;
}

}  // namespace warpwright::emulator
