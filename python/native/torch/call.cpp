#include "python/native/torch/call.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "lib/status.hpp"

namespace warpwright::pytorch {
namespace {

Tensor tensor_of(Object* object, const TensorFacts& facts) {
  return {object, facts.data, type_of(facts.dtype), Axes(facts.shape), Axes(facts.strides)};
}

Object* object_of(const Tensor& tensor) {
  require(tensor.object != nullptr, "PyTorch cannot take a view of ours");
  return tensor.object;
}

}  // namespace

Served::Served(const char* name, void (*serve)(Call&), Sieve sieve) noexcept
    : name(name), serve(serve), sieve(sieve), previous(std::exchange(last, this)) {}

Call::Call(std::span<const Value> arguments, Stack& results, std::int32_t device,
           const Settings& settings, std::vector<Step>& steps)
    : arguments_(arguments),
      results_(results),
      device_(device),
      settings_(settings),
      steps_(steps) {}

Call::~Call() { std::ranges::for_each(std::span(owned_).first(owned_count_), release); }

const Value& Call::at(std::ptrdiff_t place) const {
  const std::size_t index = place < 0 ? arguments_.size() + place : place;
  require_valid(index < arguments_.size());
  return arguments_[index];
}

const Value& Call::item(std::ptrdiff_t place, Kind kind) const {
  const Value* value = &at(place);
  if (value->kind() == Kind::list && value->items().size() == 1) value = value->items().data();
  require_valid(value->kind() == kind);
  return *value;
}

Tensor Call::read(Object* object) const {
  const TensorFacts facts = facts_of(object);
  require(facts.device == device_ && device_ != foreign_device, "its tensors' devices differ");
  require(!facts.has_names, "a tensor has named axes");
  const Tensor tensor = tensor_of(object, facts);
  require(static_cast<bool>(tensor), "we have no kernel for its type");
  return tensor;
}

Tensor Call::tensor(std::ptrdiff_t place) const {
  const Tensor tensor = read(item(place, Kind::tensor).object);
  require(tensor.size() > 0, "a tensor is empty");
  return tensor;
}

std::vector<Tensor> Call::tensors(std::ptrdiff_t place) const {
  require_valid(at(place).kind() == Kind::list);
  std::vector<Tensor> all;
  all.reserve(at(place).items().size());
  for (const Value& value : at(place).items()) {
    require_valid(value.kind() == Kind::tensor);
    all.push_back(read(value.object));
  }
  return all;
}

Tensor Call::optional_tensor(std::ptrdiff_t place) const {
  return is_none(place) ? Tensor{} : tensor(place);
}

bool Call::flag(std::ptrdiff_t place) const { return item(place, Kind::boolean).boolean; }

std::int64_t Call::integer(std::ptrdiff_t place) const {
  return item(place, Kind::integer).integer;
}

double Call::real(std::ptrdiff_t place) const {
  if (at(place).kind() == Kind::integer) return static_cast<double>(integer(place));
  const double value = item(place, Kind::real).real;
  require(std::abs(value) <= std::numeric_limits<float>::max(), "a number is not finite in f32");
  return value;
}

std::string_view Call::text(std::ptrdiff_t place) const { return item(place, Kind::text).text(); }

Axes Call::integers(std::ptrdiff_t place) const {
  require_valid(at(place).kind() == Kind::list);
  Axes values;
  for (const Value& value : at(place).items()) {
    values.push_back(value.kind() == Kind::boolean ? value.boolean : value.integer);
  }
  return values;
}

Axes Call::integers(std::ptrdiff_t place, std::size_t count) const {
  Axes values = integers(place);
  require_valid(values.size() == 1 || values.size() == count);
  while (values.size() < count) values.push_back(values[0]);
  return values;
}

Object* Call::own(Object* object) {
  if (object == nullptr) throw Left{"memory ran out", true};
  owned_.at(owned_count_) = object;
  ++owned_count_;
  return object;
}

Tensor Call::empty(const Axes& shape, ww_type type, const Axes& strides) {
  Object* const object = own(empty_strided(shape, strides, dtype_of(type), device_));
  return {object, data_of(object), type, shape, strides};
}

Tensor Call::empty(const Axes& shape, ww_type type) {
  return empty(shape, type, contiguous_strides(shape));
}

Tensor Call::empty_like(const Tensor& tensor) {
  return empty(tensor.shape, tensor.type, strides_like(tensor));
}

Tensor Call::arranged(const Tensor& tensor, const Axes& strides) {
  if (tensor.has_strides(strides)) return tensor;
  const Tensor result = empty(tensor.shape, tensor.type, strides);
  copy(result, tensor);
  return result;
}

Tensor Call::contiguous(const Tensor& tensor) {
  return arranged(tensor, contiguous_strides(tensor.shape));
}

void Call::copy(const Tensor& to, const Tensor& from) const {
  if (!copy_into(object_of(to), object_of(from))) throw Left{"a copy failed", true};
}

Tensor Call::sum(const Tensor& tensor, const Axes& axes) {
  return read(own(sum_over(object_of(tensor), axes)));
}

void Call::judge(const Step& step) const {
  if (settings_.mode == Mode::forced) return;
  if (const std::optional<bool> won = step.won_race()) {
    return require(*won, "slower: PyTorch's kernel won when it was tuned");
  }
  if (settings_.mode == Mode::supported) return;
  require(step.is_on_hopper(), "slower: our kernels are tuned only for Hopper");
  if (slower_kind_ != nullptr) throw Left{runtime::concat("slower: ", slower_kind_)};
  if ((!slower_family_.empty() && step.family().starts_with(slower_family_)) ||
      (!only_fast_family_.empty() && step.family() != only_fast_family_)) {
    throw Left{runtime::concat("slower: only ", step.family(), " takes it")};
  }
}

void Call::run(const char* operation, Fields fields, Tensors tensors, Scalars scalars) {
  if (next_step_ == steps_.size()) {
    judge(steps_.emplace_back(device_, operation, fields, tensors, scalars));
  }
  const Step& step = steps_[next_step_++];
  const auto bytes = static_cast<std::int64_t>(step.workspace_bytes());
  const Tensor workspace = bytes > 0 ? empty({bytes}, WW_TYPE_U8) : Tensor{};
  try {
    step.launch(tensors, workspace);
  } catch (const runtime::StatusError& error) {
    // The message has addresses, so it would make a row of the report for each call.
    const bool is_refused = error.status() == WW_ERROR_INVALID_ARGUMENT;
    throw Left{
        is_refused ? "a result overlaps an operand, or the stream has too few SMs" : error.what(),
        true};
  }
  // The stream orders its next use, and the next step may be that.
  if (workspace) release(owned_[--owned_count_]);
}

Value Call::value_of(const Tensor& tensor) {
  return Value::of(tensor ? object_of(tensor) : nullptr);
}

}  // namespace warpwright::pytorch
