// The C API: the typed front of the operations linear, experts and quantize.
#include <warpwright/linear.h>

#include "lib/api/layers.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_linear_args> = 224;
static_assert(sizeof(ww_linear_args) == 224);

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

// The values of the field `weights`, which the packed formats follow.
constexpr int plain = 0, e4m3_block = 1, first_packed = 2;

enum class Pass : std::uint8_t { forward, input_gradient, weight_gradient };

void set_packing(Problem& problem, const ww_linear_args& args, std::int64_t experts) {
  const ww_packing packing = read_struct(args.packing, "args->packing");
  if (packing.format < WW_WEIGHTS_INT4 || packing.format > WW_WEIGHTS_MXFP4) {
    reject_field("format", packing.format, "it must be a ww_weight_format");
  }
  const std::tuple<const char*, std::int64_t, std::int64_t> fields[] = {
      {"type", args.type, packing.type},
      {"gate", args.gate, packing.gate},
      {"experts", experts, packing.experts},
      {"the count of the weights' rows",
       saturating_multiply(args.n, args.gate == WW_GATE_NONE ? 1 : 2), packing.weight_rows},
      {"k", args.k, packing.k}};
  for (const auto& [name, given, packed] : fields) {
    if (given != packed) reject_field(name, given, "the packing has ", packed);
  }
  problem.set("weights", first_packed + packing.format);
  problem.set("group", packing.group);
  problem.set("reordered", packing.reordered);
}

// Only for a tensor that the call uses: a variant refuses a stride that it would ignore.
void set_stride(Problem& problem, const char* field, std::int64_t stride) {
  if (stride != 0) problem.set(field, stride);
}

// What both operations have.
Problem problem_of(const ww_handle& handle, const char* operation, const ww_linear_args& args,
                   std::int64_t experts) {
  Problem problem(require_schema(handle.schemas(), operation));
  const bool is_scaled = args.x_scales != nullptr || args.w_scales != nullptr;
  const ww_field fields[] = {{"n", args.n},
                             {"k", args.k},
                             {"type", args.type},
                             {"weights", is_scaled ? e4m3_block : plain},
                             {"activation", args.activation},
                             {"gate", args.gate}};
  for (const ww_field& field : fields) problem.set(field.name, field.value);
  if (is_scaled && args.packing != nullptr) {
    fail(WW_ERROR_INVALID_ARGUMENT,
         "packed weights have their scales within, so x_scales and w_scales must be null");
  }
  if (is_scaled) {
    problem.set("scale_rows", args.scale_rows);
    set_stride(problem, "x_scales_stride_0", args.x_scales_stride);
  }
  if (args.packing != nullptr) set_packing(problem, args, experts);
  return problem;
}

const char* weights_of(const ww_linear_args& args) {
  return args.packing != nullptr ? "packed" : "w";
}

ww_status run_experts(ww_handle* handle, const ww_linear_args* given, Pass pass, ww_stream stream) {
  return guarded([&] {
    const ww_linear_args args = read_struct(given, "args");
    if (args.residual != nullptr) fail(WW_ERROR_INVALID_ARGUMENT, "experts take no residual");
    Problem problem = problem_of(required(handle, "handle"), "experts", args, args.experts);
    problem.set("pass", static_cast<int>(pass));
    problem.set("experts", args.experts);
    problem.set("rows", args.rows);
    const bool gathers = args.gather != nullptr && pass != Pass::input_gradient;
    if (gathers && args.tokens == 0 && args.rows > 0 && args.x != nullptr) {
      reject_field("tokens", args.tokens, "with gather it must be the number of rows in x");
    }
    if (gathers) problem.set("tokens", args.tokens);
    set_stride(problem, pass == Pass::input_gradient ? "dx_stride_0" : "x_stride_0", args.x_stride);
    set_stride(problem, pass == Pass::forward ? "y_stride_0" : "dy_stride_0", args.y_stride);
    if (args.packing == nullptr) {
      set_stride(problem, pass == Pass::weight_gradient ? "dw_stride_1" : "w_stride_1",
                 args.w_stride);
    }
    call_with(*handle, problem,
              {{"ends", args.ends},
               {"gather", gathers ? args.gather : nullptr},
               {"x", args.x},
               {weights_of(args), args.w},
               {"x_scales", args.x_scales},
               {"w_scales", args.w_scales},
               {"bias", pass == Pass::forward ? args.bias : nullptr},
               {"y", args.y},
               {"dy", args.dy},
               {"dx", args.dx},
               {"dw", args.dw}},
              args.workspace, args.workspace_bytes, stream);
  });
}

Problem quantizer_of(const ww_handle& handle, ww_type type, std::int64_t rows, std::int64_t k) {
  Problem problem(require_schema(handle.schemas(), "quantize"));
  problem.set("type", type);
  problem.set("rows", rows);
  problem.set("k", k);
  return problem;
}

}  // namespace

ww_status ww_linear(ww_handle* handle, const ww_linear_args* given, ww_stream stream) {
  return guarded([&] {
    const ww_linear_args args = read_struct(given, "args");
    if (args.ends != nullptr || args.gather != nullptr) {
      fail(WW_ERROR_INVALID_ARGUMENT, "ends and gather are for ww_experts()");
    }
    Problem problem = problem_of(required(handle, "handle"), "linear", args, 1);
    problem.set("m", args.rows);
    set_stride(problem, "x_stride_0", args.x_stride);
    set_stride(problem, "y_stride_0", args.y_stride);
    if (args.packing == nullptr) set_stride(problem, "w_stride_0", args.w_stride);
    if (args.residual != nullptr) set_stride(problem, "residual_stride_0", args.residual_stride);
    call_with(*handle, problem,
              {{"x", args.x},
               {weights_of(args), args.w},
               {"x_scales", args.x_scales},
               {"w_scales", args.w_scales},
               {"bias", args.bias},
               {"residual", args.residual},
               {"y", args.y}},
              args.workspace, args.workspace_bytes, stream);
  });
}

ww_status ww_experts(ww_handle* handle, const ww_linear_args* args, ww_stream stream) {
  return run_experts(handle, args, Pass::forward, stream);
}

ww_status ww_experts_input_gradient(ww_handle* handle, const ww_linear_args* args,
                                    ww_stream stream) {
  return run_experts(handle, args, Pass::input_gradient, stream);
}

ww_status ww_experts_weight_gradient(ww_handle* handle, const ww_linear_args* args,
                                     ww_stream stream) {
  return run_experts(handle, args, Pass::weight_gradient, stream);
}

ww_status ww_quantize(ww_handle* handle, ww_type type, int64_t rows, int64_t k, const void* x,
                      void* values, float* x_scales, ww_stream stream) {
  return guarded([&] {
    call_with(*handle, quantizer_of(required(handle, "handle"), type, rows, k),
              {{"x", x}, {"y", values}, {"x_scales", x_scales}}, nullptr, 0, stream);
  });
}

ww_status ww_quantize_weights(ww_handle* handle, ww_type type, int64_t experts, int64_t rows,
                              int64_t k, int32_t scale_rows, const void* w, void* values,
                              float* w_scales, ww_stream stream) {
  return guarded([&] {
    Problem problem = quantizer_of(required(handle, "handle"), type, rows, k);
    problem.set("operand", 1);
    problem.set("matrices", experts);
    problem.set("scale_rows", scale_rows);
    call_with(*handle, problem, {{"x", w}, {"y", values}, {"w_scales", w_scales}}, nullptr, 0,
              stream);
  });
}
