// Any operation that a catalog declares. _operation.py solves its fields from the arrays.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <warpwright/operation.h>

#include <span>

#include "python/native/call.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;

const ww_operation& find_operation(nb::handle library, const char* name) {
  const ww_operation* operation = nullptr;
  check(ww_find_operation(handle(library), name, &operation));
  return *operation;
}

nb::object text_or_none(const char* text) { return text != nullptr ? nb::cast(text) : nb::none(); }

nb::tuple texts(const char* const* first, std::int32_t count) {
  return nb::tuple(nb::cast(std::vector<std::string>(first, first + count)));
}

// Its fields, tensors and scalars, each as the arguments of its class in _operation.py.
nb::tuple describe(nb::handle library, const char* name) {
  const ww_operation& operation = find_operation(library, name);
  nb::list fields, tensors, scalars;
  for (const ww_field_info& field : std::span(operation.fields, operation.field_count)) {
    nb::dict values;
    for (const ww_field& value : std::span(field.values, field.value_count)) {
      values[value.name != nullptr ? nb::str(value.name) : nb::str(nb::int_(value.value))] =
          value.value;
    }
    fields.append(nb::make_tuple(field.name, field.role, field.value == nullptr, values));
  }
  for (const ww_tensor_info& tensor : std::span(operation.tensors, operation.tensor_count)) {
    tensors.append(nb::make_tuple(tensor.name, tensor.access, tensor.type,
                                  texts(tensor.extents, tensor.rank),
                                  texts(tensor.strides, tensor.rank), text_or_none(tensor.flag)));
  }
  for (const ww_scalar_info& scalar : std::span(operation.scalars, operation.scalar_count)) {
    const bool is_real = scalar.type == WW_TYPE_F32;
    const nb::object usual =
        is_real ? nb::cast(scalar.default_value.real) : nb::cast(scalar.default_value.integer);
    scalars.append(nb::make_tuple(scalar.name, is_real, scalar.has_default ? usual : nb::none()));
  }
  return nb::make_tuple(fields, tensors, scalars);
}

// An operation with its fields, checked.
class Problem {
 public:
  Problem(nb::handle library, const char* name, std::map<std::string, std::int64_t> given)
      : operation_(find_operation(library, name)),
        given_(std::move(given)),
        values_(operation_.field_count),
        shapes_(operation_.tensor_count) {
    for (const auto& [field, value] : given_) fields_.push_back({field.c_str(), value});
    const ww_problem problem = with(fields_);
    check(ww_resolve(handle(library), &problem, values_.data(), shapes_.data(), nullptr));
  }
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  nb::dict fields() const {
    nb::dict fields;
    for (std::size_t index = 0; index < values_.size(); ++index) {
      fields[operation_.fields[index].name] = values_[index];
    }
    return fields;
  }

  const std::map<std::string, std::int64_t>& given() const { return given_; }

  // What the default library's choice needs, if every tensor is aligned.
  std::size_t workspace_bytes(int device) const {
    const ww_problem problem = with(fields_);
    const OnDevice scope(device);
    ww_plan* plan = nullptr;
    check(ww_make_plan(handle(), &problem, nullptr, &plan));
    const std::size_t bytes = ww_plan_workspace_bytes(plan);
    ww_plan_destroy(plan);
    return bytes;
  }

  nb::dict tensors() const {
    nb::dict tensors;
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const ww_tensor_shape& shape = shapes_[index];
      if (shape.is_used == 0) continue;
      tensors[operation_.tensors[index].name] =
          nb::make_tuple(dtype_name(static_cast<ww_type>(shape.type)),
                         to_tuple({shape.extents, shape.extents + shape.rank}),
                         to_tuple({shape.strides, shape.strides + shape.rank}));
    }
    return tensors;
  }

  // `views` are the call's, by the tensors' names. `scalars` are in the operation's order.
  void run(Call& call, const nb::dict& views, const nb::tuple& scalars) const {
    std::vector<const void*> pointers(shapes_.size());
    std::vector<ww_field> aligned = fields_;
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const ww_tensor_info& tensor = operation_.tensors[index];
      if (shapes_[index].is_used == 0 || !views.contains(tensor.name)) continue;
      const auto& view = nb::cast<const View&>(views[tensor.name]);
      pointers[index] = view.data();
      if (tensor.alignment != nullptr)
        aligned.push_back({tensor.alignment, alignment_of(view.data())});
      if (tensor.access != WW_READ) call.require_same_or_apart(view);
    }
    std::vector<ww_scalar> numbers(scalars.size());
    for (std::size_t index = 0; index < numbers.size(); ++index) {
      if (operation_.scalars[index].type == WW_TYPE_F32) {
        numbers[index].real = nb::cast<double>(scalars[index]);
      } else {
        numbers[index].integer = nb::cast<std::int64_t>(scalars[index]);
      }
    }
    ww_arguments args{sizeof args, pointers.data(), pointers.size(), numbers.data(),
                      numbers.size()};
    const ww_problem problem = with(fields_), planned = with(aligned);
    const auto plan = [&](ww_handle* library, const ww_plan_options* options, ww_plan** made) {
      return ww_make_plan(library, &planned, options, made);
    };
    args.workspace = call.workspace(plan, args.workspace_bytes);
    call.run([&](ww_handle* library, CUstream stream) {
      return ww_call(library, &problem, &args, stream);
    });
  }

 private:
  ww_problem with(const std::vector<ww_field>& fields) const {
    return {sizeof(ww_problem), operation_.name, fields.data(), fields.size()};
  }

  const ww_operation& operation_;
  std::map<std::string, std::int64_t> given_;
  std::vector<ww_field> fields_;  // They point into `given_`.
  std::vector<std::int64_t> values_;
  std::vector<ww_tensor_shape> shapes_;
};

}  // namespace

void bind_operations(nb::module_& module) {
  module.def("describe", describe, "handle"_a.none(), "name"_a);
  nb::class_<Problem>(module, "Problem")
      .def(nb::init<nb::handle, const char*, std::map<std::string, std::int64_t>>(),
           "handle"_a.none(), "name"_a, "fields"_a)
      .def_prop_ro("fields", &Problem::fields)
      .def_prop_ro("given", &Problem::given)
      .def_prop_ro("tensors", &Problem::tensors)
      .def("workspace_bytes", &Problem::workspace_bytes)
      .def("run", &Problem::run);
}

}  // namespace warpwright::python
