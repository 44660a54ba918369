#include "python/native/torch/step.hpp"

#include <warpwright/tuning.h>

#include <bit>

#include "lib/schema/schema.hpp"
#include "python/native/torch/mirror.hpp"

namespace warpwright::pytorch {
namespace {

using python::check, runtime::concat;

template <typename Info>
std::size_t index_of(const Info* all, std::size_t count, std::string_view name) {
  return std::find_if(all, all + count, [&](const Info& each) { return each.name == name; }) - all;
}

std::size_t tensor_index(const ww_operation& operation, const char* name) {
  const std::size_t index = index_of(operation.tensors, operation.tensor_count, name);
  if (index == operation.tensor_count) throw Left{concat(operation.name, " has no ", name)};
  return index;
}

void add_fields_of(const ww_operation& operation, const NamedTensor& given,
                   std::vector<ww_field>& fields) {
  const Tensor& tensor = given.tensor;
  const ww_tensor_info& info = operation.tensors[tensor_index(operation, given.name)];
  const auto set = [&](const char* formula, ww_field_role role, std::int64_t value) {
    const std::size_t field = index_of(operation.fields, operation.field_count, formula);
    if (field < operation.field_count && operation.fields[field].role == role) {
      fields.push_back({formula, value});
    }
  };
  require_valid(std::cmp_equal(tensor.rank(), info.rank));
  for (int axis = 0; axis < info.rank; ++axis) {
    if (tensor.shape[axis] > 1) set(info.strides[axis], WW_FIELD_STRIDE, tensor.strides[axis]);
  }
  set(info.alignment, WW_FIELD_ALIGNMENT, 1 << std::countr_zero(skew_of(tensor) | 16));
  if (info.flag != nullptr) fields.push_back({info.flag, 1});
}

void require_match(const NamedTensor& given, const ww_tensor_shape& wanted) {
  const Tensor& tensor = given.tensor;
  const std::size_t rank = wanted.rank;
  const char* fault = tensor.type != wanted.type                                   ? "type"
                      : tensor.shape != Axes(std::span(wanted.extents, rank))      ? "shape"
                      : !tensor.has_strides(Axes(std::span(wanted.strides, rank))) ? "strides"
                                                                                   : nullptr;
  if (fault != nullptr)
    throw Left{concat("our kernels cannot take the ", fault, " of ", given.name)};
}

std::vector<ww_scalar> scalars_of(const ww_operation& operation, Scalars given) {
  std::vector<ww_scalar> scalars;
  for (const ww_scalar_info& info : std::span(operation.scalars, operation.scalar_count)) {
    const std::size_t index = index_of(given.begin(), given.size(), info.name);
    if (index == given.size()) {
      scalars.push_back(info.default_value);
    } else if (const double value = given.begin()[index].value; info.type == WW_TYPE_F32) {
      scalars.push_back({.real = value});
    } else {
      scalars.push_back({.integer = static_cast<std::int64_t>(value)});
    }
  }
  return scalars;
}

int ordinal_of(std::int32_t device) { return device == cpu ? python::current_device() : device; }

}  // namespace

Step::Step(std::int32_t device, const char* name, Fields given, Tensors tensors, Scalars scalars)
    : device_(device) {
  require(python::is_emulator() == (device == cpu), "WARPWRIGHT_DEVICE names another device");
  ww_handle* const handle = python::default_handle();
  const ww_operation* operation = nullptr;
  check(ww_find_operation(handle, name, &operation));
  tensor_count_ = operation->tensor_count;
  scalars_ = scalars_of(*operation, scalars);

  std::vector<ww_field> fields = given;
  for (const NamedTensor& each : tensors) {
    if (each.tensor) add_fields_of(*operation, each, fields);
  }
  const ww_problem problem{sizeof problem, name, fields.data(), fields.size()};
  std::vector<ww_tensor_shape> shapes(tensor_count_);
  check(ww_resolve(handle, &problem, nullptr, shapes.data(), nullptr));
  for (const NamedTensor& each : tensors) {
    std::optional<Slot>& slot = slots_.emplace_back();
    const std::size_t index = each.tensor ? tensor_index(*operation, each.name) : 0;
    if (!each.tensor || shapes[index].is_used == 0) continue;
    require_match(each, shapes[index]);
    slot = {index, operation->tensors[index].access != WW_READ};
  }

  const python::OnDevice scope(ordinal_of(device));
  const ww_plan_options options{.size = sizeof options,
                                .stream = static_cast<ww_stream>(current_stream(device))};
  ww_plan* plan = nullptr;
  check(ww_make_plan(handle, &problem, &options, &plan));
  plan_.reset(plan);
  ww_device_info info{.size = sizeof info};
  check(ww_current_device(handle, &info));
  is_on_hopper_ = info.compute_capability == 90;
}

std::optional<bool> Step::won_race() const {
  double ours = 0, theirs = 0;
  if (ww_plan_race(plan_.get(), &ours, &theirs) == 0) return std::nullopt;
  return ours <= theirs;
}

void Step::record_race(double our_us, double pytorch_us, const char* path) const {
  check(ww_record_race(plan_.get(), our_us, pytorch_us, path));
}

void Step::launch(Tensors tensors, const Tensor& workspace) const {
  const python::OnDevice scope(ordinal_of(device_));
  const auto for_each_used = [&](auto use) {
    for (auto slot = slots_.begin(); const NamedTensor& each : tensors) {
      if (*slot) use(each.tensor, **slot);
      ++slot;
    }
  };
  std::optional<Mirror> mirror;
  if (device_ == cpu) {
    std::vector<const Tensor*> used(workspace ? 1 : 0, &workspace);
    for_each_used([&](const Tensor& tensor, Slot) { used.push_back(&tensor); });
    mirror.emplace(std::move(used));
  }
  const auto address_of = [&](const Tensor& tensor) {
    return mirror && tensor ? mirror->address_of(tensor) : tensor.data;
  };

  std::array<const void*, runtime::max_operands> addresses{};
  for_each_used(
      [&](const Tensor& tensor, Slot slot) { addresses[slot.index] = address_of(tensor); });
  const ww_arguments arguments{sizeof arguments, addresses.data(), tensor_count_,
                               scalars_.data(),  scalars_.size(),  address_of(workspace),
                               workspace_bytes()};
  check(ww_run(plan_.get(), &arguments, static_cast<ww_stream>(current_stream(device_))));
  if (!mirror) return;
  for_each_used([&](const Tensor& tensor, Slot slot) {
    if (slot.is_written) mirror->copy_back(tensor);
  });
}

}  // namespace warpwright::pytorch
