// The C API: any operation, by name (operation.h).
#include "lib/api/calls.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_problem> = 32;
template <>
inline constexpr std::size_t first_size<ww_arguments> = 56;
template <>
inline constexpr std::size_t first_size<ww_call_options> = 40;

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

void set_fields(Problem& problem, const ww_field* fields, std::size_t count) {
  if (count > 0) required(fields, "fields");
  for (const ww_field& field : std::span(fields, count)) {
    problem.set(&required(field.name, "the name of a field"), field.value);
  }
}

Problem read_problem(const ww_handle* handle, const ww_problem* pointer) {
  const ww_problem given = read_struct(pointer, "problem");
  Problem problem(require_schema(required(handle, "handle").schemas(),
                                 &required(given.operation, "operation")));
  set_fields(problem, given.fields, given.field_count);
  return problem;
}

const char* text_or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

// A schema in C's terms.
class Description {
 public:
  explicit Description(const Schema& schema) {
    schema.formulas();  // This checks the ranks.
    values_.reserve(schema.fields.size());
    for (const Field& field : schema.fields) {
      std::vector<ww_field>& values = values_.emplace_back();
      for (const auto& [name, number] : field.values) values.push_back({name.c_str(), number});
      fields_.push_back({field.name.c_str(), text_or_null(field.value), values.data(),
                         values.size(), field.role});
    }
    for (const Tensor& tensor : schema.tensors) {
      ww_tensor_info& info = tensors_.emplace_back(
          ww_tensor_info{.name = tensor.name.c_str(),
                         .type = tensor.type.c_str(),
                         .alignment = tensor.alignment.c_str(),
                         .when = tensor.when.c_str(),
                         .flag = text_or_null(tensor.flag),
                         .fill = tensor.fill.c_str(),
                         .rank = static_cast<std::int32_t>(tensor.extents.size()),
                         .access = tensor.access});
      std::ranges::transform(tensor.extents, info.extents, text_or_null);
      std::ranges::transform(tensor.strides, info.strides, text_or_null);
    }
    for (const Scalar& scalar : schema.scalars) {
      scalars_.push_back(
          {scalar.name.c_str(), default_of(scalar), scalar.has_default, scalar.type});
    }
    operation_ = {sizeof operation_, schema.name.c_str(), fields_.data(),
                  fields_.size(),    tensors_.data(),     tensors_.size(),
                  scalars_.data(),   scalars_.size(),     schema.work.c_str()};
  }

  static const ww_operation& of(const Schema& schema) {
    static auto& all = *new std::map<const Schema*, Description>;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    return all.try_emplace(&schema, schema).first->second.operation_;
  }

 private:
  std::vector<std::vector<ww_field>> values_;
  std::vector<ww_field_info> fields_;
  std::vector<ww_tensor_info> tensors_;
  std::vector<ww_scalar_info> scalars_;
  ww_operation operation_;
};

}  // namespace

ww_status ww_call_with(ww_handle* handle, const ww_problem* problem, const ww_arguments* args,
                       const ww_call_options* options, ww_stream stream) {
  return guarded([&] {
    Problem given = read_problem(handle, problem);
    ww_arguments arguments = read_struct(args, "args");
    if (options != nullptr) {
      const ww_call_options more = read_struct(options, "options");
      set_fields(given, more.fields, more.field_count);
      if (more.workspace != nullptr) {
        arguments.workspace = more.workspace;
        arguments.workspace_bytes = more.workspace_bytes;
      }
    }
    fit_to_call(given, arguments);
    call(*handle, given, arguments, stream);
  });
}

ww_status ww_call(ww_handle* handle, const ww_problem* problem, const ww_arguments* args,
                  ww_stream stream) {
  return ww_call_with(handle, problem, args, nullptr, stream);
}

ww_status ww_make_plan(ww_handle* handle, const ww_problem* problem, const ww_plan_options* options,
                       ww_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    const Problem resolved = resolve(read_problem(handle, problem));
    *plan = make_plan(*handle, resolved, options);
  });
}

ww_status ww_run(const ww_plan* plan, const ww_arguments* args, ww_stream stream) {
  return run(plan, args, stream);
}

ww_status ww_candidates(ww_handle* handle, const ww_problem* problem,
                        const ww_plan_options* options, const ww_device_info* device,
                        ww_candidate_callback callback, void* user_data) {
  return guarded([&] {
    const Problem resolved = resolve(read_problem(handle, problem));
    list_candidates(*handle, resolved, options, device, callback, user_data);
  });
}

const ww_operation* ww_operation_at(const ww_handle* handle, size_t index) {
  const ww_operation* operation = nullptr;
  guarded([&] {
    const Schemas schemas = required(handle, "handle").schemas();
    if (index < schemas.size()) operation = &Description::of(*schemas[index]);
  });
  return operation;
}

ww_status ww_find_operation(const ww_handle* handle, const char* name,
                            const ww_operation** operation) {
  return guarded([&] {
    required(operation, "operation") = nullptr;
    *operation = &Description::of(
        require_schema(required(handle, "handle").schemas(), &required(name, "name")));
  });
}

ww_status ww_resolve(const ww_handle* handle, const ww_problem* problem, int64_t* fields,
                     ww_tensor_shape* tensors, int64_t* work) {
  return guarded([&] {
    const Problem resolved = resolve(read_problem(handle, problem));
    if (fields != nullptr)
      std::copy_n(resolved.values.begin(), resolved.schema->fields.size(), fields);
    if (tensors != nullptr) std::ranges::copy(tensor_shapes(resolved), tensors);
    if (work != nullptr) *work = evaluate(resolved, resolved.schema->work);
  });
}
