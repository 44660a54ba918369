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

Problem problem_of(Schemas schemas, const ww_pool_desc* given) {
  const ww_pool_desc desc = read_struct(given, "desc");
  if (desc.reserved != 0) reject_field("reserved", desc.reserved, "it must be 0");
  const auto optional = [](std::int64_t value) { return value != 0 ? value : unset; };
  // clang-format off
#define WW_GIVEN(name) {#name, desc.name}
#define WW_OPTIONAL(name) {#name, optional(desc.name)}
  const ww_field fields[] = {
      WW_GIVEN(n), WW_GIVEN(c), WW_GIVEN(d), WW_GIVEN(h), WW_GIVEN(w),
      WW_GIVEN(j), WW_GIVEN(t), WW_GIVEN(r), WW_GIVEN(s),
      WW_GIVEN(pad_c), WW_GIVEN(pad_d), WW_GIVEN(pad_h), WW_GIVEN(pad_w),
      WW_OPTIONAL(stride_c), WW_OPTIONAL(stride_d), WW_OPTIONAL(stride_h), WW_OPTIONAL(stride_w),
      WW_OPTIONAL(align_input), WW_OPTIONAL(align_output_gradient), WW_OPTIONAL(align_result),
      WW_GIVEN(pass), WW_GIVEN(layout), WW_GIVEN(mode), WW_GIVEN(type)};
  // clang-format on
  // Looking the names up would take longer than all the rest of a call.
  thread_local const Schema* indexed = nullptr;
  thread_local std::array<std::uint8_t, std::size(fields)> indices;
  Problem problem(require_schema(schemas, "pool"));
  if (std::exchange(indexed, problem.schema) != problem.schema) {
    std::ranges::transform(fields, indices.begin(), [&](const ww_field& field) {
      return problem.schema->find_field(field.name).value();
    });
  }
  for (std::size_t index = 0; index < indices.size(); ++index)
    problem.values[indices[index]] = fields[index].value;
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
    const Problem problem = problem_of_call(problem_of(handle, desc), general);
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
