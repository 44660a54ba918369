// A record of the past: nothing is ever added to this file.
#include "lib/catalog/release_0_1.hpp"

#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

// The schema's fields up to `last`, with only the values of that time.
Declaration cut_back(const Schema& schema, std::string_view last) {
  const auto values = split_words(
      "0 1 f32 f16 bf16 e4m3 e5m2 i8 i32 tf32 f32_split none relu gelu silu per_column per_row "
      "per_tensor nearest stochastic forward input_gradient filter_gradient channels_last "
      "channels_first batch_last",
      " ");
  Declaration known{schema.name, schema.fields};
  known.fields.resize(schema.find_field(last).value() + 1);
  for (Field& field : known.fields) {
    std::erase_if(field.values, [&](const NamedNumber& value) {
      return std::ranges::count(values, value.name) == 0;
    });
  }
  return known;
}

// `letters` are those of the input's extent, of the window's and of the output's.
void add_axis(Declaration& pool, const std::string& letters) {
  const std::string axis = letters.substr(0, 1), side = letters.substr(1, 1), pad = "pad_" + axis;
  const Formula padded = concat("(", axis, " + 2 * ", pad, ")");
  add_fields(pool, "stride_" + axis, {.value = side, .least = 1, .most = max_window_extent});
  add_fields(pool, letters.substr(2),
             {.role = WW_FIELD_DERIVED,
              .value = concat("(", padded, " - ", side, ") / stride_", axis, " + 1")});
  pool.rules.push_back(
      {concat(padded, " <= ", max_window_extent),
       concat(pad, " is {}, but then ", axis, " = {} would be padded to more than 2^31 - 1"),
       {pad, axis}});
  pool.rules.push_back({concat(side, " <= ", padded),
                        concat("the output is empty: ", side, " = {} spans {} elements, but ", axis,
                               " = {} with ", pad, " = {} has only {}"),
                        {side, side, axis, pad, padded}});
  pool.rules.push_back({concat(pad, " < ", side),
                        concat(pad, " is {}, but it must be less than ", side,
                               " = {}, or a window would hold nothing but padding"),
                        {pad, side}});
}

Declaration declare_pooling() {
  constexpr std::string_view modes[] = {"max", "average", "average_with_padding", "l2"};
  Declaration pool{.name = "pool", .work = "n * k * m * p * q * j * t * r * s"};
  add_fields(pool, "n c", {.least = 1, .most = max_window_extent});
  add_fields(pool, "d h w j t r s", {.value = "1", .least = 1, .most = max_window_extent});
  add_fields(pool, "pad_c pad_d pad_h pad_w", {.value = "0", .most = max_window_extent});
  for (const char* letters : {"cjk", "dtm", "hrp", "wsq"}) add_axis(pool, letters);
  pool.rules.push_back(
      {concat("j * t * r * s <= ", max_elements),
       "the window is {} x {} x {} x {}, but no tensor may have more than 2^48 elements",
       {"j", "t", "r", "s"}});
  add_fields(pool, "align_input align_output_gradient align_result", alignment_field());
  add_fields(pool, "pass", always_shown(mode_of(std::span(pass_names).first(2))));
  add_fields(pool, "layout", mode_of(std::span(layout_names).first(3)));
  add_fields(pool, "mode", always_shown(mode_of(modes)));
  add_fields(pool, "type", type_of({WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_BF16}));
  pool.tensors = {
      dense_tensor("input", "type", {"n", "c", "d", "h", "w"},
                   "pass == forward || mode == max || mode == l2"),
      dense_tensor("output_gradient", "type", {"n", "k", "m", "p", "q"}, "pass != forward"),
      dense_tensor("result", "type",
                   {"n", "pass ? c : k", "pass ? d : m", "pass ? h : p", "pass ? w : q"})};
  pool.tensors.back().access = WW_WRITE;
  return pool;
}

}  // namespace

const std::vector<Declaration>& operations_of_release_0_1() {
  // The runtime applies max_error_growth itself, so no variant has to know it.
  static const auto& known =
      *new std::vector{cut_back(gemm_schema(), "epilogue"),
                       cut_back(conv_schema(), "max_error_growth"), declare_pooling()};
  return known;
}

Schemas basic_schemas() {
  static const std::array schemas = {&gemm_schema(), &conv_schema(),
                                     &Schema::of(operations_of_release_0_1().back())};
  return schemas;
}

}  // namespace warpwright::runtime
