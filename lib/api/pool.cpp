// The C API: the typed front of pooling, which is a declared operation like any other.
#include <cmath>

#include "lib/api/calls.hpp"
#include "lib/operations/slide.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_pool_desc> = 176;
template <>
inline constexpr std::size_t first_size<ww_pool_args> = 48;

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

// A descriptor, with the fields of the operation that it gives in another form.
struct Fields : ww_pool_desc {
  std::int64_t power = 0, power_divisor = 0;
  std::int32_t align_saved_indices = 0;
};

// For an OPTIONAL field, the descriptor's 0 means the default.
// clang-format off
#define WW_POOL_FIELDS(GIVEN, OPTIONAL)                                                        \
  GIVEN(n) GIVEN(c) GIVEN(d) GIVEN(h) GIVEN(w) GIVEN(j) GIVEN(t) GIVEN(r) GIVEN(s)             \
  GIVEN(pad_c) GIVEN(pad_d) GIVEN(pad_h) GIVEN(pad_w)                                          \
  OPTIONAL(stride_c) OPTIONAL(stride_d) OPTIONAL(stride_h) OPTIONAL(stride_w)                  \
  OPTIONAL(align_input) OPTIONAL(align_output_gradient) OPTIONAL(align_result)                 \
  GIVEN(pass) GIVEN(layout) GIVEN(mode) GIVEN(type)                                            \
  OPTIONAL(extra_pad_c) OPTIONAL(extra_pad_d) OPTIONAL(extra_pad_h) OPTIONAL(extra_pad_w)      \
  OPTIONAL(dilation_c) OPTIONAL(dilation_d) OPTIONAL(dilation_h) OPTIONAL(dilation_w)          \
  OPTIONAL(ceil_mode) OPTIONAL(power) OPTIONAL(power_divisor)                                  \
  OPTIONAL(has_indices) OPTIONAL(align_indices) OPTIONAL(align_saved_indices)
// clang-format on

#define WW_NAME(name) #name,
constexpr std::string_view field_names[] = {WW_POOL_FIELDS(WW_NAME, WW_NAME)};
using Places = std::array<std::optional<std::uint8_t>, std::size(field_names)>;

// Where the schema has those fields. Looking them up would take longer than all the rest of a call.
const Places& places_in(const Schema& schema) {
  thread_local std::pair<const Schema*, Places> latest;
  auto& [indexed, places] = latest;
  if (std::exchange(indexed, &schema) != &schema) {
    std::ranges::transform(field_names, places.begin(),
                           [&](std::string_view name) { return schema.find_field(name); });
  }
  return places;
}

std::array<Slide, 4> slides_of(const ww_pool_desc& desc) {
  std::array<Slide, 4> slides = {{
      {"cj", desc.c, desc.j, desc.pad_c, desc.extra_pad_c, desc.stride_c, desc.dilation_c},
      {"dt", desc.d, desc.t, desc.pad_d, desc.extra_pad_d, desc.stride_d, desc.dilation_d},
      {"hr", desc.h, desc.r, desc.pad_h, desc.extra_pad_h, desc.stride_h, desc.dilation_h},
      {"ws", desc.w, desc.s, desc.pad_w, desc.extra_pad_w, desc.stride_w, desc.dilation_w},
  }};
  for (Slide& slide : slides) {
    if (slide.stride == 0) slide.stride = slide.window;
    if (slide.dilation == 0) slide.dilation = 1;
    slide.settle(desc.padding);
  }
  return slides;
}

// Fields are integers, so the power is rounded to f32, as kernels take it, and made a fraction.
void set_power(Fields& fields, double power) {
  if (!(power >= 0x1p-16 && power <= 0x1p16)) {
    fail(WW_ERROR_INVALID_ARGUMENT, "power is ", std::to_string(power),
         ", but for WW_POOL_LP it must be from 2^-16 to 2^16");
  }
  auto numerator = static_cast<float>(power);
  for (fields.power_divisor = 1; numerator != std::floor(numerator); fields.power_divisor *= 2) {
    numerator *= 2;
  }
  fields.power = static_cast<std::int64_t>(numerator);
}

Fields fields_of(const ww_pool_desc& desc) {
  if (desc.reserved != 0) reject_field("reserved", desc.reserved, "it must be 0");
  Fields fields{desc};
  if (desc.padding != WW_PADDING_GIVEN) {
    const auto [c, d, h, w] = slides_of(desc);
    fields.pad_c = c.pad, fields.extra_pad_c = c.extra_pad;
    fields.pad_d = d.pad, fields.extra_pad_d = d.extra_pad;
    fields.pad_h = h.pad, fields.extra_pad_h = h.extra_pad;
    fields.pad_w = w.pad, fields.extra_pad_w = w.extra_pad;
  }
  if (desc.mode == WW_POOL_LP) set_power(fields, desc.power);
  fields.ceil_mode = desc.ceil_mode != 0;
  fields.has_indices = desc.has_indices != 0;
  fields.align_saved_indices = desc.align_indices;
  return fields;
}

Problem problem_of(const ww_handle* handle, const ww_pool_desc* desc, bool has_indices = false) {
  Problem problem(require_schema(required(handle, "handle").schemas(), "pool"));
  Fields fields = fields_of(read_struct(desc, "desc"));
  fields.has_indices |= has_indices;
  const auto* place = places_in(*problem.schema).data();
  const auto set = [&](std::string_view name, std::int64_t value) {
    if (const auto index = *place++) {
      problem.values[*index] = value;
    } else if (value != unset && !(value == 1 && name.starts_with("dilation"))) {
      fail(WW_ERROR_UNSUPPORTED, "the handle's libraries have a pooling that is older than ", name,
           "; generate one again, or add the default library");
    }
  };
#define WW_GIVEN(name) set(#name, fields.name);
#define WW_OPTIONAL(name) set(#name, fields.name != 0 ? fields.name : unset);
  WW_POOL_FIELDS(WW_GIVEN, WW_OPTIONAL)
  return problem;
}

// The operation has a tensor of indices for each pass, unless it is older than those.
template <typename Use>
void with_arguments(const ww_pool_args& args, Use use) {
  const void* const tensors[] = {args.input, args.output_gradient, args.result, args.indices,
                                 args.indices};
  use(ww_arguments{sizeof(ww_arguments), tensors, args.indices != nullptr ? 5U : 3U, nullptr, 0,
                   args.workspace, args.workspace_bytes});
}

std::int64_t count_windows(const Slide& slide, bool ceil_mode) {
  const std::string_view axis(slide.letters, 1);
  const std::int64_t count = slide.count_windows(ceil_mode), after = slide.pad + slide.extra_pad;
  if (after < 0 || std::max(slide.pad, after) >= slide.reach()) {
    reject_field(concat("pad_", axis), slide.pad, "with extra_pad_", axis, " = ", slide.extra_pad,
                 " each end's padding must be from 0 to less than the ", slide.reach(),
                 " elements that a window spans");
  }
  return count;
}

}  // namespace

ww_status ww_pool(ww_handle* handle, const ww_pool_desc* desc, const ww_pool_args* given,
                  ww_stream stream) {
  return guarded([&] {
    const ww_pool_args args = read_struct(given, "args");
    Problem problem = problem_of(handle, desc, args.indices != nullptr);
    with_arguments(args, [&](const ww_arguments& general) {
      fit_to_call(problem, general);
      call(*handle, problem, general, stream);
    });
  });
}

ww_status ww_pool_plan(ww_handle* handle, const ww_pool_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    const Problem problem = resolve(problem_of(handle, desc));
    *plan = make_plan(*handle, problem, options);
  });
}

ww_status ww_pool_run(const ww_plan* plan, const ww_pool_args* given, ww_stream stream) {
  return guarded([&] {
    const Plan& planned = *required(plan, "plan").plan;
    planned.require_operation("pool");
    const ww_pool_args args = read_struct(given, "args");
    const Problem& problem = planned.problem();
    if (args.indices != nullptr &&
        (!problem.schema->find_field("has_indices") || problem["has_indices"] == 0)) {
      fail(WW_ERROR_INVALID_ARGUMENT,
           "indices is given, but the plan's has_indices is 0; set it to 1, or pass null");
    }
    with_arguments(
        args, [&](const ww_arguments& general) { planned.run(bind(planned, general), stream); });
  });
}

ww_status ww_pool_candidates(ww_handle* handle, const ww_pool_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return guarded([&] {
    const Problem problem = resolve(problem_of(handle, desc));
    list_candidates(*handle, problem, options, device, callback, user_data);
  });
}

// Without a handle there is no catalog, and so no declaration of the present operation.
ww_status ww_pool_output_extents(const ww_pool_desc* given, int64_t* extents) {
  return guarded([&] {
    const ww_pool_desc desc = read_struct(given, "desc");
    fields_of(desc);
    check_range("pass", desc.pass, WW_PASS_FORWARD, WW_PASS_INPUT_GRADIENT);
    enumerated("layout", desc.layout, layout_names, "ww_layout");
    check_range("mode", desc.mode, WW_POOL_MAX, WW_POOL_LP);
    check_range("type", desc.type, WW_TYPE_F32, WW_TYPE_BF16);
    check_range("n", desc.n, 1, max_window_extent);
    std::array<std::int64_t, 5> output = {desc.n};
    std::ranges::transform(slides_of(desc), output.begin() + 1, [&](const Slide& slide) {
      return count_windows(slide, desc.ceil_mode != 0);
    });
    check_tensor_size("input", std::array{desc.n, desc.c, desc.d, desc.h, desc.w});
    check_tensor_size("window", std::array{desc.j, desc.t, desc.r, desc.s});
    check_tensor_size("output", output);
    std::copy(output.begin() + 1, output.end(), &required(extents, "extents"));
  });
}
