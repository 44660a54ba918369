#include "emulator/host/command_line.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "emulator/instructions/number.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

// What is wrong with one word. The caller knows which.
struct BadWord {
  std::string rule;
};

template <typename Number>
std::optional<Number> whole_number(std::string_view text) {
  const bool hexadecimal = text.starts_with("0x");
  const char* end = text.data() + text.size();
  Number value{};
  const auto result =
      std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

template <typename Number>
std::vector<Number> extents(const std::vector<std::string>& parts) {
  std::vector<Number> numbers;
  for (const std::string& part : parts) {
    const auto number = whole_number<Number>(part);
    if (!number) throw BadWord{fmt::format("'{}' is not a size", part)};
    numbers.push_back(*number);
  }
  return numbers;
}

// Without a declared type, the way that the number is written decides.
std::optional<uint64_t> number_bits(const std::string& word, const std::string& type,
                                    uint32_t bytes) {
  const int unused = 64 - 8 * static_cast<int>(bytes);
  const auto positive = whole_number<uint64_t>(word);
  const auto negative = positive ? std::nullopt : whole_number<int64_t>(word);
  if (!type.starts_with('f') && (positive || negative)) {
    if (positive ? *positive > UINT64_MAX >> unused : negative < (INT64_MIN >> unused)) {
      throw BadWord{fmt::format("it does not fit in {} bytes", bytes)};
    }
    return positive.value_or(negative.value_or(0));
  }
  double real = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), real);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  if (bytes == 1 || !(type.empty() || type.starts_with('f')))
    throw BadWord{"it must be an integer"};
  const double rounds_to_infinity = bytes == 4 ? 0x1.ffffffp127 : 0x1.ffep15;
  if (bytes < 8 && std::isfinite(real) && std::abs(real) >= rounds_to_infinity) {
    throw BadWord{fmt::format("it does not fit in {} bytes", bytes)};
  }
  return encode(real, bytes == 8 ? f64 : bytes == 4 ? f32 : f16);
}

// Such as 128x4xf32.
Array blank_array(const std::string& text) {
  std::vector<std::string> parts = split(text, 'x');
  const std::string type = parts.empty() ? "" : parts.back();
  const std::vector<std::string> types{"f16", "f32", "f64", "i8",  "i16", "i32",
                                       "i64", "u8",  "u16", "u32", "u64"};
  if (std::ranges::count(types, type) == 0) {
    throw BadWord{"it is not a number, a .npy file, or a new array such as 128x4xf32"};
  }
  parts.pop_back();
  return {type[0], static_cast<uint32_t>(std::stoi(type.substr(1)) / 8), extents<uint64_t>(parts)};
}

// Such as 64x32 or 64x32/128.
Tiling tiling_of(const Array& array, const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  Tiling tiling{.element_bytes = array.element_bytes, .extents = array.shape};
  if (!parts.empty()) tiling.box = extents<uint32_t>(split(parts[0], 'x'));
  if (parts.size() > 1) tiling.swizzle_bytes = extents<uint32_t>({parts[1]})[0];
  if (parts.size() > 2 || tiling.box.size() != array.shape.size()) {
    throw BadWord{
        fmt::format("a tensor map needs @BOX or @BOX/SWIZZLE, with a side for each of the "
                    "array's {} dimensions, such as @64x32/128",
                    array.shape.size())};
  }
  if (std::ranges::count(std::array<uint32_t, 4>{0, 32, 64, 128}, tiling.swizzle_bytes) == 0) {
    throw BadWord{"the swizzle must be 32, 64 or 128"};
  }
  const bool real = array.kind == 'f';
  switch (array.element_bytes) {
    case 1:
      tiling.type = CU_TENSOR_MAP_DATA_TYPE_UINT8;
      break;
    case 2:
      tiling.type = real ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
      break;
    case 4:
      tiling.type = real ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
      break;
    case 8:
      tiling.type = real ? CU_TENSOR_MAP_DATA_TYPE_FLOAT64 : CU_TENSOR_MAP_DATA_TYPE_UINT64;
      break;
    default:
      throw BadWord{"a tensor's elements must have 1, 2, 4 or 8 bytes"};
  }
  return tiling;
}

// Removes what follows the last `mark`, and returns it.
std::optional<std::string> take_tail(std::string& text, char mark) {
  const size_t place = text.rfind(mark);
  if (place == text.npos) return std::nullopt;
  std::string tail = text.substr(place + 1);
  text.resize(place);
  return tail;
}

std::string signature(const sass::CubinKernel& kernel) {
  std::vector<std::string> parameters;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const auto& known = kernel.debug.parameters;
    parameters.push_back(i < known.size() ? known[i].name + ": " + known[i].type
                                          : fmt::format("{} bytes", kernel.parameters[i].size));
  }
  return fmt::format("the kernel is {}({})", kernel.name, join(parameters, ", "));
}

}  // namespace

Extent parse_extent(const std::string& text, const std::string& flag, uint32_t rest) {
  const std::vector<std::string> parts = split(text, ',');
  Extent extent{rest, rest, rest};
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    const auto size = whole_number<uint32_t>(parts[axis]);
    if (axis >= extent.size() || !size) {
      throw Error(
          Failure::bad_input,
          fmt::format("{} is '{}', and must be one to three numbers, such as 16,8", flag, text));
    }
    extent[axis] = *size;
  }
  return extent;
}

KernelArguments::KernelArguments(Session& session, const sass::CubinKernel& kernel,
                                 const std::vector<std::string>& words)
    : session_(session) {
  if (words.size() != kernel.parameters.size()) {
    throw Error(Failure::bad_input,
                fmt::format("the kernel takes {} arguments, not {}", kernel.parameters.size(),
                            words.size()),
                {signature(kernel)});
  }
  const auto& declared = kernel.debug.parameters;
  for (size_t i = 0; i < words.size(); ++i) {
    try {
      values_.push_back(
          parse(words[i], i < declared.size() ? declared[i].type : "", kernel.parameters[i].size));
    } catch (const BadWord& bad) {
      throw Error(Failure::bad_input,
                  fmt::format("argument {} cannot be '{}': {}", i + 1, words[i], bad.rule),
                  {signature(kernel)});
    }
  }
}

Argument KernelArguments::parse(const std::string& word, const std::string& type, uint32_t bytes) {
  if (bytes > 0 && bytes <= 8) {
    if (const auto bits = number_bits(word == "null" ? "0" : word, type, bytes)) {
      Argument argument(*bits);
      argument.bytes.resize(bytes);
      return argument;
    }
  }
  if (!type.empty() && type != "ptr" && bytes <= 8) throw BadWord{"it must be a number"};
  return parse_array(word, bytes);
}

Argument KernelArguments::parse_array(const std::string& word, uint32_t bytes) {
  std::string source = word;
  const auto box = word.ends_with(".npy") ? std::nullopt : take_tail(source, '@');
  const auto output = take_tail(source, ':');
  if (output && !output->ends_with(".npy")) throw BadWord{"an output's name must end in .npy"};
  const bool is_file = source.ends_with(".npy");
  const Array array = is_file ? parse_npy(read_bytes(source), source) : blank_array(source);

  // A structure is passed by value, as the bytes of an array.
  if (bytes != (box ? sizeof(CUtensorMap) : sizeof(CUdeviceptr))) {
    if (is_file && !box && !output && array.data.size() == bytes) return Argument(array.data);
    throw BadWord{
        fmt::format("the parameter has {} bytes; a pointer has 8, and a tensor map, written "
                    "FILE.npy@BOX, has 128",
                    bytes)};
  }
  const CUdeviceptr address =
      is_file ? session_.upload(array.data) : session_.allocate(array.byte_count());
  if (output) outputs_.push_back({*output, address, array});
  if (box) return session_.tensor_map(address, tiling_of(array, *box));
  return address;
}

std::vector<std::string> KernelArguments::save() {
  std::vector<std::string> paths;
  for (auto& [path, address, array] : outputs_) {
    array.data = session_.download<uint8_t>(address, array.byte_count());
    write_file(path, format_npy(array));
    paths.push_back(path);
  }
  return paths;
}

}  // namespace warpwright::emulator
