// The C API: the typed front of pooling, which is a declared operation like any other.
#include "lib/api/calls.hpp"
#include "lib/catalog/release_0_1.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_pool_desc> = 176;
template <>
inline constexpr std::size_t first_size<ww_pool_args> = 48;

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

// For an OPTIONAL field, the descriptor's 0 means the default.
// clang-format off
#define WW_POOL_FIELDS(GIVEN, OPTIONAL)                                                        \
  GIVEN(n) GIVEN(c) GIVEN(d) GIVEN(h) GIVEN(w) GIVEN(j) GIVEN(t) GIVEN(r) GIVEN(s)             \
  GIVEN(pad_c) GIVEN(pad_d) GIVEN(pad_h) GIVEN(pad_w)                                          \
  OPTIONAL(stride_c) OPTIONAL(stride_d) OPTIONAL(stride_h) OPTIONAL(stride_w)                  \
  OPTIONAL(align_input) OPTIONAL(align_output_gradient) OPTIONAL(align_result)                 \
  GIVEN(pass) GIVEN(layout) GIVEN(mode) GIVEN(type)
// clang-format on

#define WW_NAME(name) #name,
constexpr std::string_view field_names[] = {WW_POOL_FIELDS(WW_NAME, WW_NAME)};

// Where the schema has those fields. Looking them up would take longer than all the rest of a call.
const std::uint8_t* indices_in(const Schema& schema) {
  thread_local std::pair<const Schema*, std::array<std::uint8_t, std::size(field_names)>> latest;
  auto& [indexed, indices] = latest;
  if (std::exchange(indexed, &schema) != &schema) {
    std::ranges::transform(field_names, indices.begin(),
                           [&](std::string_view name) { return schema.find_field(name).value(); });
  }
  return indices.data();
}

Problem problem_of(Schemas schemas, const ww_pool_desc* given) {
  const ww_pool_desc desc = read_struct(given, "desc");
  if (desc.reserved != 0) reject_field("reserved", desc.reserved, "it must be 0");
  Problem problem(require_schema(schemas, "pool"));
  const std::uint8_t* index = indices_in(*problem.schema);
#define WW_GIVEN(name) problem.values[*index++] = desc.name;
#define WW_OPTIONAL(name) problem.values[*index++] = desc.name != 0 ? desc.name : unset;
  WW_POOL_FIELDS(WW_GIVEN, WW_OPTIONAL)
  return problem;
}

Problem problem_of(const ww_handle* handle, const ww_pool_desc* desc) {
  return problem_of(required(handle, "handle").schemas(), desc);
}

template <typename Use>
ww_status with_arguments(const ww_pool_args* given, Use use) {
  return guarded([&] {
    const ww_pool_args args = read_struct(given, "args");
    const void* const tensors[] = {args.input, args.output_gradient, args.result};
    use(ww_arguments{sizeof(ww_arguments), tensors, std::size(tensors), nullptr, 0, args.workspace,
                     args.workspace_bytes});
  });
}

}  // namespace

ww_status ww_pool(ww_handle* handle, const ww_pool_desc* desc, const ww_pool_args* args,
                  ww_stream stream) {
  return with_arguments(args, [&](const ww_arguments& general) {
    Problem problem = problem_of(handle, desc);
    fit_to_call(problem, general);
    call(*handle, problem, general, stream);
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

ww_status ww_pool_run(const ww_plan* plan, const ww_pool_args* args, ww_stream stream) {
  return with_arguments(args, [&](const ww_arguments& general) {
    const Plan& planned = *required(plan, "plan").plan;
    planned.require_operation("pool");
    planned.run(bind(planned, general), stream);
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

ww_status ww_pool_output_extents(const ww_pool_desc* desc, int64_t* extents) {
  return guarded(
      [&] { write_output_extents(resolve(problem_of(basic_schemas(), desc)), extents); });
}
