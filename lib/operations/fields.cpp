#include "lib/operations/fields.hpp"

#include "lib/text.hpp"

namespace warpwright::runtime {

void reject_range(std::string_view field, std::int64_t value, std::int64_t least,
                  std::int64_t most) {
  const std::string bound = most == max_elements ? "2^48"
                            : most == INT32_MAX  ? "2^31 - 1"
                                                 : std::to_string(most);
  reject_field(field, value, "it must be from ", least, " to ", bound);
}

void check_tensor_size(std::string_view tensor, std::span<const std::int64_t> extents) {
  std::int64_t elements = 1;
  for (const std::int64_t extent : extents) {
    elements = saturating_multiply(elements, extent < 0 ? INT64_MAX : extent);
  }
  if (elements <= max_elements) return;
  const auto text = [](std::int64_t extent) { return std::to_string(extent); };
  fail(WW_ERROR_INVALID_ARGUMENT, "the ", tensor, " is ", join(extents, text, " x "),
       ", but no tensor may have more than 2^48 elements, or a negative extent");
}

void add_fields(Declaration& operation, std::string_view names, const Field& model) {
  for (const std::string_view name : split_words(names, " ")) {
    operation.fields.emplace_back(model).name = name;
  }
}

Field mode_of(std::span<const std::string_view> names) {
  Field field{.role = WW_FIELD_MODE, .value = "0"};
  for (const std::string_view name : names) {
    field.values.push_back({std::string(name), std::ssize(field.values)});
  }
  return field;
}

Field flag() { return mode_of(std::array<std::string_view, 2>{"0", "1"}); }

Field type_of(std::initializer_list<ww_type> types, Formula default_type) {
  Field field{.role = WW_FIELD_TYPE, .value = std::move(default_type)};
  for (const ww_type type : types) field.values.push_back({std::string(type_names[type]), type});
  return field;
}

Tensor device_scalar(std::string name, Formula type, Formula when) {
  Formula bytes = concat("size_of(", type, ")");
  return {.name = std::move(name),
          .type = std::move(type),
          .alignment = std::move(bytes),
          .when = std::move(when),
          .may_be_null = true};
}

Tensor dense_tensor(const std::string& name, Formula type, std::vector<Formula> extents,
                    Formula when) {
  for (Formula& extent : extents) {
    if (extent.find(' ') != Formula::npos) extent = concat("(", extent, ")");
  }
  const Formula &n = extents[0], &c = extents[1], &h = extents[3], &w = extents[4];
  const Formula pixels = concat(extents[2], " * ", h, " * ", w);
  const Formula step =
      concat("(layout == channels_last ? ", c, " : layout == batch_last ? ", n, " : 1)");
  std::vector<Formula> strides = {concat("layout == batch_last ? 1 : ", c, " * ", pixels),
                                  concat("layout == channels_last ? 1 : ", pixels, " * ", step),
                                  concat(h, " * ", w, " * ", step), concat(w, " * ", step), step};
  return {name,
          WW_READ,
          std::move(type),
          std::move(extents),
          std::move(strides),
          "align_" + name,
          std::move(when)};
}

}  // namespace warpwright::runtime
