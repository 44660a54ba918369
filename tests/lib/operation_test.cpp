// An operation that a catalog declares, through the calls of operation.h.
#include "lib/operations/conv.hpp"
#include "lib/text.hpp"
#include "lib/tuning/tuning_file.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using testing::ElementsAre;

const std::string declaration = R"json("operations": [{"name": "scale",
  "fields": [
    {"name": "rows", "role": "extent"}, {"name": "columns", "role": "extent", "least": 1, "most": 1000},
    {"name": "type", "role": "type", "values": ["f32", "f16"]},
    {"name": "order", "role": "mode", "values": ["rising", "falling"], "default": "rising"},
    {"name": "has_sums", "role": "mode", "values": [0, 1], "default": 0},
    {"name": "elements", "role": "derived", "value": "rows * columns"},
    {"name": "x_row", "role": "stride", "default": "columns"},
    {"name": "y_row", "role": "stride", "default": "columns"},
    {"name": "align_x", "role": "alignment", "default": 16},
    {"name": "align_y", "role": "alignment", "default": 16}],
  "scalars": [{"name": "factor", "type": "f32"}, {"name": "shift", "type": "i64", "default": 0}],
  "tensors": [
    {"name": "x", "access": "read", "type": "type", "extents": ["rows", "columns"], "strides": ["x_row", 1], "alignment": "align_x"},
    {"name": "y", "access": "write", "type": "type", "extents": ["rows", "columns"], "strides": ["y_row", 1], "alignment": "align_y", "may_be": ["x"]},
    {"name": "sums", "access": "write", "type": "f32", "extents": ["rows"], "strides": [1], "alignment": 4, "when": "has_sums", "optional": "has_sums"}],
  "rules": [{"test": "columns != 13", "message": "columns is {}, which is unlucky with {} rows", "values": ["columns", "rows"]}],
  "work": "2 * elements"}], )json";

// It has no cost formula.
std::string variant(const std::string& name, const std::string& test) {
  return R"({"name": ")" + name +
         R"(", "family": "scale", "operation": "scale", "hash": "1", "targets": ["sm_90a"],
    "tile": {"rows": 1}, "requires": [{"test": "type == f32 && )" +
         test + R"(", "reason": "it cannot"}],
    "steps": [{"kernel": "toy_scale", "grid": ["rows", 1, 1], "block": [1, 1, 1], "arguments": [
      {"name": "x", "type": "ptr", "value": "x"}, {"name": "y", "type": "ptr", "value": "y"},
      {"name": "sums", "type": "ptr", "value": "sums"}, {"name": "columns", "type": "i32", "value": "columns"},
      {"name": "x_row", "type": "i32", "value": "x_row"}, {"name": "y_row", "type": "i32", "value": "y_row"},
      {"name": "factor", "type": "f32", "value": "factor"}, {"name": "shift", "type": "i64", "value": "shift"}]}]},)";
}

// A ww_problem that owns its fields.
struct Scaling {
  Scaling(std::int64_t rows, std::int64_t columns, std::vector<ww_field> more = {})
      : fields{{"rows", rows}, {"columns", columns}, {"type", WW_TYPE_F32}} {
    fields.insert(fields.end(), more.begin(), more.end());
  }
  operator ww_problem() const {
    return {sizeof(ww_problem), "scale", fields.data(), fields.size()};
  }

  std::vector<ww_field> fields;
};

class Declared : public RuntimeTest {
 protected:
  const ww_catalog* catalog(Edits edits = {}, const pack::PackOptions& options = {}) {
    const std::string variants =
        variant("any", "1") + variant("narrow", "columns <= 100") + variant("wide", "1");
    edits.insert(edits.begin(),
                 {{R"("kernels": [)",
                   declaration + R"("kernels": [{"name": "toy_scale", "file": "toy.cubin"},)"},
                  {R"("variants": [)", R"("variants": [)" + variants}});
    return toy_catalog(edits, options);
  }

  // What ww_call() says of y = 2 x + 1.
  std::string call(const ww_problem& problem, const std::vector<const void*>& tensors) const {
    const ww_scalar scalars[] = {{.real = 2}, {.integer = 1}};
    return failure_of([&] {
      handle_.call(problem, {sizeof(ww_arguments), tensors.data(), tensors.size(), scalars, 2});
    });
  }

  std::string tune(const std::map<std::string, Winner>& winners) {
    const ww_device_info device = handle_.current_device();
    update_tuning_file(folder_ / "tuning.json", {{{device.name, device.sm_count}, {90, winners}}});
    return folder_ / "tuning.json";
  }

  const ww::Handle handle_ = create(catalog());
  const ww::Buffer<float> memory_{handle_, {1, 2, 0, 0, 3, 4, 0, 0, 0, 0}};
  float* const data_ = memory_.data();
};

TEST_F(Declared, OneCallTakesStridesScalarsAndAnOptionalOutput) {
  const Scaling columns_apart(2, 2, {{"x_row", 4}, {"y_row", 4}});
  EXPECT_EQ(call(columns_apart, {data_, data_ + 2}), "no failure");
  EXPECT_THAT(memory_.to_host(), ElementsAre(1, 2, 3, 5, 3, 4, 7, 9, 0, 0));
  EXPECT_EQ(call(columns_apart, {data_, data_, data_ + 8}), "no failure");
  EXPECT_THAT(memory_.to_host(), ElementsAre(3, 5, 3, 5, 7, 9, 7, 9, 8, 16));
  EXPECT_EQ(call(Scaling(0, 2), {}), "no failure");
  EXPECT_EQ(emulator::statistics().launches, 2);
}

TEST_F(Declared, APlanTakesTheDefaultsOfScalars) {
  const ww::Plan plan = handle_.plan(Scaling(1, 2));
  const void* tensors[] = {data_, data_ + 4, nullptr};
  const ww_scalar factor = {.real = 3};
  EXPECT_THAT(failure_of([&] {
                plan.run(ww_arguments{sizeof(ww_arguments), tensors, 3});
              }),
              HasSubstr("factor has no default"));
  plan.run(ww_arguments{sizeof(ww_arguments), tensors, 3, &factor, 1});
  EXPECT_THAT(memory_.to_host(), ElementsAre(1, 2, 0, 0, 3, 6, 0, 0, 0, 0));
  EXPECT_THAT(failure_of([&] { plan.run(ww_gemm_args_of(data_, data_, data_)); }),
              HasSubstr("the plan is for scale"));
}

TEST_F(Declared, BadProblemsAndArgumentsAreNamed) {
  const std::vector<const void*> apart = {data_, data_ + 4};
  const std::pair<std::string, const char*> cases[] = {
      {call(Scaling(2, 0), apart), "columns is 0, but it must be from 1 to 1000"},
      {call(Scaling(2, 13), apart), "columns is 13, which is unlucky with 2 rows"},
      {call(Scaling(2, 2, {{"order", 2}}), apart),
       "order is 2, but it must be one of rising (0), falling (1)"},
      {call(Scaling(2, 2, {{"colums", 2}}), apart), "whose fields are: rows, columns, x_row"},
      {call(Scaling(2, 2, {{"elements", 4}}), apart), "\"elements\" is not part of a problem"},
      {call(Scaling(2, 2, {{"y_row", 1}}), apart), "two of its results may go to one element"},
      {call(Scaling(3, 2, {{"x_row", max_elements}}), apart), "would span more than 2^48"},
      {call(Scaling(2, 2, {{"type", WW_TYPE_F16}}), apart),
       "the nearest supported problem has type = f32"},
      {call({sizeof(ww_problem), "scale"}, apart), "scale needs a value for rows"},
      {call({sizeof(ww_problem), "scales"}, apart), "the catalogs have: gemm, conv, pool, scale"},
      {call(Scaling(2, 2, {{"has_sums", 0}}), {data_, data_, data_ + 8}),
       "sums is given, but the problem's has_sums is 0"},
      {call(Scaling(2, 2), {data_}), "y is null"},
      {call(Scaling(2, 2), {data_, data_, data_, data_}), "there are 4 tensors, but scale has 3"},
      {call(Scaling(2, 2), {data_, data_ + 3}), "y overlaps x"},
      {call(Scaling(2, 2), {data_, data_ + 4, data_ + 7}), "y overlaps sums"},
      {call(Scaling(2, 2, {{"x_row", 4}}), {data_, data_}),
       "x is y, so they must be laid out alike"}};
  for (const auto& [failure, message] : cases) EXPECT_THAT(failure, HasSubstr(message));
  EXPECT_EQ(emulator::statistics().launches, 0);
}

TEST_F(Declared, IsDescribedAndResolvedWithoutAGpu) {
  const ww_operation* operation = nullptr;
  ww::check(ww_find_operation(handle_.get(), "scale", &operation));
  EXPECT_EQ(ww_operation_at(handle_.get(), 3), operation);
  EXPECT_EQ(ww_operation_at(handle_.get(), 4), nullptr);
  EXPECT_STREQ(operation->fields[3].values[1].name, "falling");
  EXPECT_STREQ(operation->tensors[1].strides[0], "y_row");
  EXPECT_STREQ(operation->tensors[2].flag, "has_sums");
  EXPECT_EQ(operation->scalars[1].type, WW_TYPE_I64);

  const Scaling scaling(3, 5, {{"x_row", 8}, {"align_y", 256}});
  const ww_problem problem = scaling;
  std::vector<std::int64_t> fields(operation->field_count);
  std::array<ww_tensor_shape, 3> tensors{};
  std::int64_t work = 0;
  ww::check(ww_resolve(handle_.get(), &problem, fields.data(), tensors.data(), &work));
  EXPECT_THAT(fields, ElementsAre(3, 5, WW_TYPE_F32, 0, 0, 15, 8, 5, 16, 16));
  EXPECT_EQ(tensors[0].strides[0], 8);
  EXPECT_FALSE(tensors[2].is_used);
  EXPECT_EQ(work, 30);
}

TEST_F(Declared, AnUnseenShapeTakesTheWinnerOfItsNearestNeighbour) {
  const auto chosen = [&](const ww_problem& problem) {
    const ww::Candidate candidate = handle_.plan(problem).candidate();
    return std::pair(candidate.variant, candidate.choice);
  };
  using testing::Pair;
  EXPECT_THAT(chosen(Scaling(8, 16)), Pair("any", WW_CHOSEN_BY_MODEL));
  EXPECT_EQ(handle_.plan(Scaling(8, 16)).candidate().predicted_us, 0);
  handle_.load_tuning(tune({{"scale columns=90 rows=8 type=f32", {"narrow", "1"}},
                            {"scale rows=8 columns=900 type=f32", {"wide", "1"}}}));
  EXPECT_THAT(chosen(Scaling(8, 90)), Pair("narrow", WW_CHOSEN_BY_TUNING));
  EXPECT_THAT(chosen(Scaling(8, 16)), Pair("narrow", WW_CHOSEN_BY_NEIGHBOUR));
  EXPECT_THAT(chosen(Scaling(9, 700)), Pair("wide", WW_CHOSEN_BY_NEIGHBOUR));
  // The nearest winner cannot run the first, and no neighbour has the mode of the second.
  EXPECT_THAT(chosen(Scaling(8, 101)), Pair("wide", WW_CHOSEN_BY_NEIGHBOUR));
  EXPECT_THAT(chosen(Scaling(8, 90, {{"order", 1}})), Pair("any", WW_CHOSEN_BY_MODEL));
}

TEST_F(Declared, OnlyWinnersKeepsAFallbackForOtherShapes) {
  const std::string path = tune({{"scale rows=8 columns=100 type=f32", {"narrow", "1"}}});
  const ww::Handle handle = create(catalog({}, {.tuning_files = {path}, .only_winners = true}));
  EXPECT_EQ(summary_.variants, 2);
  EXPECT_EQ(handle.plan(Scaling(8, 500)).candidate().variant, "any");
}

TEST_F(Declared, AWrongDeclarationIsRefusedWhenItIsPacked) {
  const std::array<const char*, 3> cases[] = {
      {"rows * columns", "rows * x_row", "field 'elements', which may use only those before it"},
      {"\"falling\"", "\"rows\"", "'rows' has two meanings"},
      {"\"stride\"", "\"pitch\"", "is not a role"},
      {"[\"x_row\", 1]", "[1]", "a stride for each"},
      {"\"may_be\": [\"x\"]", "\"may_be\": [\"z\"]", "which is no tensor"},
      {"\"value\": \"factor\"", "\"value\": \"factor * 2\"", "known only at run time"},
      {"\"value\": \"shift\"", "\"value\": \"factor\"", "a scalar of the argument's type"},
      {"\"name\": \"scale\"", "\"name\": \"other\"", "the operation 'scale' is not declared"}};
  for (const auto& fault : cases) {
    EXPECT_THAT(failure_of([&] { catalog({{fault[0], fault[1]}}); }), HasSubstr(fault[2]));
  }
}

TEST_F(Declared, TwoLibrariesCannotMeanDifferentThingsByOneName) {
  const ww_catalog* catalogs[] = {catalog(), catalog({{"\"falling\"", "\"random\""}})};
  EXPECT_THAT(failure_of([&] {
                ww::Handle(ww_options{sizeof(ww_options), catalogs, 2});
              }),
              HasSubstr("an operation scale that differs in the field 'order'"));
}

TEST_F(Declared, AProductCanBeCalledByName) {
  const Product product(handle_, f32_product(3, 4, 5), 2, 1);
  const ww_field fields[] = {{"m", 3}, {"n", 4}, {"k", 5}, {"type_a", WW_TYPE_F32}};
  const void* tensors[] = {product.args.a, product.args.b, product.args.c, product.args.d};
  const ww_scalar scalars[] = {{.real = 2}, {.real = 1}};
  handle_.call({sizeof(ww_problem), "gemm", fields, 4},
               {sizeof(ww_arguments), tensors, 4, scalars, 2});
  EXPECT_TRUE(product.is_right());
}

// A built-in operation has both a struct and a schema, and both formulas and code for its defaults.
TEST(BuiltIn, SchemasAgreeWithTheHandWrittenChecks) {
  std::vector<std::string> gemm, conv;
#define WW_ADD_TO_GEMM(name) gemm.emplace_back(#name);
#define WW_ADD_TO_CONV(name) conv.emplace_back(#name);
  WW_GEMM_FIELDS(WW_ADD_TO_GEMM)
  WW_CONV_DERIVED_FIELDS(WW_ADD_TO_CONV) WW_CONV_FIELDS(WW_ADD_TO_CONV);
  gemm.insert(gemm.end(), {"epilogue", "broadcast_c"});
  EXPECT_EQ(join(gemm_schema().fields, &Field::name), join(gemm));
  EXPECT_EQ(join(conv_schema().fields, &Field::name), join(conv));
  for (const NamedNumber& type : gemm_schema().fields[*gemm_schema().find_field("type_a")].values) {
    const std::string text = "gemm m=2 n=3 k=5 transpose_a=1 type_a=" + type.name;
    EXPECT_EQ(to_text(parse_problem(text)), text);
  }
  const Problem layer =
      parse_problem("conv n=1 c=1 k=1 h=20 r=3 pad_h=1 stride_h=2 dilation_h=3 type=f16");
  EXPECT_EQ(evaluate(layer, conv_schema().fields[*conv_schema().find_field("p")].value),
            layer["p"]);
}

}  // namespace
}  // namespace warpwright::runtime
