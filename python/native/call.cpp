#include "python/native/call.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <unistd.h>

#include <bit>
#include <cstring>
#include <random>
#include <span>

#include "lib/types.hpp"
#include "python/native/autograd.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;

// The table that DLPack 1.3 lets an array type publish. Through it a PyTorch tensor is read
// without running any Python.
struct ExchangeApi {
  std::uint32_t major_version, minor_version;
  const void* older_table;
  const void* allocate;
  const void* export_managed;
  const void* import_managed;
  int (*describe)(void* array, nb::dlpack::dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

const ExchangeApi* exchange_api(nb::handle array) {
  static const nb::handle attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  constexpr const char* label = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(array.type(), attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), label) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), label));
  return api->major_version == 1 && api->describe != nullptr ? api : nullptr;
}

View view_through(const ExchangeApi& api, nb::handle array, std::string_view name) {
  nb::dlpack::dltensor tensor;
  if (api.describe(array.ptr(), &tensor) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s is not a strided array in device or host memory",
                   std::string(name).c_str());
  }
  View view = view_of(tensor, name);
  if (view.address == 0 && view.size() != 0) wrong_value(name, " has a shape, but no memory");
  view.owner = nb::borrow(array);
  if (view.device == host) return view;
  void* stream = nullptr;
  if (api.current_stream(tensor.device.device_type, view.device, &stream) != 0) {
    throw nb::python_error();
  }
  view.stream = reinterpret_cast<Address>(stream);
  return view;
}

// The slower protocols, and all that is particular to a library, are in Python.
nb::object libraries() {
  static nb::handle module;
  if (!module) module = nb::module_::import_("warpwright._libraries").release();
  return nb::borrow(module);
}

// PyTorch negates some views lazily, and DLPack does not tell.
bool is_negated(nb::handle tensor) {
  static const nb::handle method = PyUnicode_InternFromString("is_neg");
  return nb::getattr(tensor.type(), method)(tensor).is(nb::handle(Py_True));
}

void refuse_copy(std::string_view name, const View& view) {
  if (!view.is_copy) return;
  wrong_value(name, " may be written, but its library lends only a copy of it");
}

bool is_number(nb::handle value) {
  return PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()) ||
         nb::cast<bool>(libraries().attr("is_number")(value));
}

std::int32_t index_of(const char* name, nb::handle given, std::span<const std::string_view> words) {
  std::string known;
  std::int32_t index = 0;
  for (const std::string_view word : words) {
    if (given.equal(nb::str(word.data(), word.size()))) return index;
    known += concat(", '", word, "'");
    ++index;
  }
  wrong_value(name, " is ", nb::repr(given).c_str(), ", but it must be one of None", known);
}

}  // namespace

void copy_elements(const View& view, std::size_t axis, const std::byte* from, std::byte* to) {
  const std::int64_t bytes = element_bytes(view.type);
  if (axis == view.shape.size()) {
    std::memcpy(to, from, bytes);
    return;
  }
  for (std::int64_t index = 0; index < view.shape[axis]; ++index) {
    const std::int64_t offset = index * view.strides[axis] * bytes;
    copy_elements(view, axis + 1, from + offset, to + offset);
  }
}

Call::Call(nb::handle stream, nb::handle library)
    : library_(nb::borrow(library)), stream_is_chosen_(!stream.is_none()) {
  if (stream_is_chosen_) stream_ = nb::cast<Address>(libraries().attr("stream_address")(stream));
}

const View& Call::input(std::string_view name, nb::handle array) {
  const Operand& operand = borrow(name, array, false);
  if (operand.tensor) refuse_derivatives(name, array);
  return operand;
}

const View* Call::optional_input(std::string_view name, nb::handle array) {
  return array.is_none() ? nullptr : &input(name, array);
}

const View& Call::argument(std::string_view name, nb::handle array) {
  Operand& operand = borrow(name, array, false);
  if (!operand.read_only) refuse_copy(name, operand);
  operand.written = !operand.read_only;
  return operand;
}

const View& Call::output(std::string_view name, nb::handle array) {
  Operand& view = borrow(name, array, true);
  if (view.read_only) wrong_value(name, " is read-only");
  refuse_copy(name, view);
  view.is_versioned = view.tensor && !array.is(allocated_);
  if (view.is_versioned) refuse_derivatives(name, array);
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] == 0 && view.size() != 0) {
      wrong_value(name, " has the strides ", to_text(view.strides),
                  ", so several results would go to one element");
    }
  }
  return view;
}

Call::Operand& Call::borrow(std::string_view name, nb::handle array, bool written) {
  View view;
  bool must_wait = !stream_is_chosen_;
  const bool is_tensor = is_torch_tensor(array);
  if (nb::isinstance<View>(array)) {
    view = nb::cast<const View&>(array);
    view.owner = nb::borrow(array);
  } else if (is_tensor && is_negated(array)) {
    wrong_value(name, " is a lazily negated view; pass ", name, ".resolve_neg()");
  } else if (const ExchangeApi* api = exchange_api(array)) {
    view = view_through(*api, array, name);
  } else {
    view = nb::cast<View>(libraries().attr("view_of")(name, array, stream_, written));
    must_wait = true;
  }

  if (view.device == host && !is_emulator()) {
    wrong_value(name, " is in host memory, but it must be on a GPU; ",
                "host arrays work only with WARPWRIGHT_DEVICE=emulator");
  }
  if (operands_.empty()) {
    first_array_ = nb::borrow(array);
  } else if (const Operand& first = operands_.front(); view.device != first.device) {
    wrong_value(name, " is ", to_text(view.device), ", but ", first.name, " is ",
                to_text(first.device));
  }
  if (view.address % element_bytes(view.type) != 0) {
    wrong_value(name, " is not aligned to the ", element_bytes(view.type), " bytes of an element");
  }

  Operand& operand = operands_.emplace_back();
  operand.name = name;
  operand.given_address = view.address;
  operand.written = written;
  if (is_tensor) operand.tensor = nb::borrow(array);
  static_cast<View&>(operand) = std::move(view);
  operand.device == host ? copy_in(operand) : follow_stream(operand, must_wait);
  return operand;
}

void Call::follow_stream(const View& view, bool must_wait) {
  has_hidden_streams_ = has_hidden_streams_ || !view.stream;
  if (!stream_) stream_ = view.stream.value_or(0);
  if (must_wait && view.stream && view.stream != stream_) {
    const OnDevice scope(view.device);
    order_streams(*view.stream, *stream_);
  }
}

// The copy keeps the strides and the alignment, so that the kernel is the one that a GPU would run.
void Call::copy_in(Operand& operand) const {
  const auto [first, last] = operand.span();
  // One array that is given twice stays one, so that the runtime sees what it would on a GPU.
  for (const Operand& other : operands_) {
    if (other.copy && other.given_address == operand.given_address &&
        other.span() == operand.span()) {
      operand.address = other.address;
      return;
    }
  }
  const Address lowest = operand.given_address + first;
  const Address skew = lowest % 16;
  const OnDevice scope(device());
  const Address start = operand.copy.emplace(skew + last - first, device(), false).address() + skew;
  check(driver().copy_to_device(start, reinterpret_cast<void*>(lowest), last - first),
        "copy to the emulator");
  operand.address = start - first;
}

// Only the elements go back: another thread may own what lies between them.
void Call::copy_out(const Operand& operand) const {
  const auto [first, last] = operand.span();
  if (first == last) return;
  std::vector<std::byte> bytes(last - first);
  check(driver().copy_to_host(bytes.data(), operand.address + first, bytes.size()),
        "copy from the emulator");
  copy_elements(operand, 0, bytes.data() - first,
                reinterpret_cast<std::byte*>(operand.given_address));
}

int Call::device() const {
  const int named = operands_.empty() ? host : operands_.front().device;
  return named == host ? current_device() : named;
}

nb::object Call::allocate(const Extents& shape, const char* dtype) {
  if (operands_.empty()) wrong_type("no argument is an array, so the output must be given");
  nb::object array =
      libraries().attr("allocate")(first_array_, to_tuple(shape), dtype, operands_.front().device,
                                   stream_is_chosen_ ? stream_ : std::nullopt);
  allocated_ = array;
  return array;
}

nb::object Call::deliver(nb::object allocated) const {
  if (!has_hidden_streams_ && operands_.front().device != host) return allocated;
  return libraries().attr("deliver")(first_array_, allocated);
}

std::size_t Call::planned_bytes(const Planner& plan, std::optional<std::size_t> limit) const {
  const ww_plan_options options{.size = sizeof options,
                                .workspace_limit = limit.value_or(0),
                                .limit_workspace = limit.has_value()};
  ww_handle* const library = handle(library_);
  const nb::gil_scoped_release unlocked;
  const OnDevice scope(device());
  ww_plan* planned = nullptr;
  const ww_status status = plan(library, &options, &planned);
  if (status == WW_ERROR_UNSUPPORTED && limit) {
    throw runtime::StatusError(WW_ERROR_OUT_OF_MEMORY,
                               concat("there is no room for a workspace of ", 2 * *limit,
                                      " bytes, and no variant does with half of that"));
  }
  check(status);
  const std::size_t bytes = ww_plan_workspace_bytes(planned);
  ww_plan_destroy(planned);
  return bytes;
}

void* Call::workspace(const Planner& plan, std::size_t& bytes) {
  if (has_hidden_streams_) return nullptr;
  std::size_t needed = planned_bytes(plan, std::nullopt);
  if (needed == 0) return nullptr;
  const nb::object allocate = libraries().attr("workspace_allocator")(
      first_array_, operands_.front().device, stream_, stream_is_chosen_);
  if (allocate.is_none()) return nullptr;
  for (; needed > 0; needed = planned_bytes(plan, needed / 2)) {
    const nb::object array = allocate(needed);
    if (array.is_none()) continue;
    bytes = needed;
    return borrow("workspace", array, false).data();  // Nobody wants its contents back.
  }
  // Only a workspace that is given limits the runtime's choice. This one has no bytes to touch.
  bytes = 0;
  return reinterpret_cast<void*>(Address{256});
}

nb::object Call::draw(bool may_stay_on_device) const {
  for (const Operand& operand : operands_) {
    if (!operand.tensor) continue;
    const bool stays = may_stay_on_device && !stream_is_chosen_ && operand.device != host;
    return libraries().attr("draw")(operand.tensor, stays);
  }
  return nb::none();
}

runtime::Footprint Call::Operand::footprint() const {
  return {given_address, element_bytes(type), shape, strides, element_bytes(type)};
}

bool Call::Operand::spans_into(const Operand& other) const {
  const auto [first, last] = span();
  const auto [other_first, other_last] = other.span();
  const auto offset = static_cast<std::int64_t>(other.given_address - given_address);
  return first < offset + other_last && offset + other_first < last;
}

// The shapes are known to broadcast.
bool Call::Operand::has_the_elements_of(const Operand& other) const {
  bool is_same = given_address == other.given_address && size() == other.size() &&
                 element_bytes(type) == element_bytes(other.type);
  for (std::size_t back = 1; back <= std::min(shape.size(), other.shape.size()); ++back) {
    is_same &= shape.end()[-back] == 1 || strides.end()[-back] == other.strides.end()[-back];
  }
  return is_same;
}

void Call::require_apart(const View& written, const View* in_place) const {
  require_apart_unless(written, [=](const View& other) { return &other == in_place; });
}

void Call::require_same_or_apart(const View& written) const {
  require_apart_unless(written, [&](const View& other) { return other.shape == written.shape; });
}

void Call::require_apart_unless(const View& written,
                                const std::function<bool(const View&)>& may_be) const {
  const auto& to = static_cast<const Operand&>(written);
  if (to.footprint().may_repeat()) {
    wrong_value(to.name, " has the strides ", to_text(to.strides), " for the shape ",
                to_text(to.shape), ", so several results may go to one element");
  }
  for (const Operand& from : operands_) {
    // Spans cost less than footprints, and settle nearly every call.
    if (&from == &to || !to.spans_into(from)) continue;
    if (may_be(from) && to.has_the_elements_of(from)) continue;
    if (to.footprint().may_overlap(from.footprint())) {
      wrong_value(to.name, " may share memory with ", from.name, ", which is read meanwhile");
    }
  }
}

void Call::run(const std::function<ww_status(ww_handle*, CUstream)>& work) {
  ww_handle* const library = handle(library_);
  CUstream stream = as_stream(stream_.value_or(0));
  for (const Operand& operand : operands_) {
    if (operand.is_versioned) mark_written(operand.tensor);
    if (stream_is_chosen_ && operand.tensor && operand.device != host) {
      libraries().attr("keep_for")(operand.tensor, *stream_);
    }
  }
  const nb::gil_scoped_release unlocked;
  const OnDevice scope(device());
  check(work(library, stream));
  // Such a library could otherwise reuse an array's memory before our kernel has read it.
  if (has_hidden_streams_) check(driver().stream_synchronize(stream), "finish the stream's work");
  for (const Operand& operand : operands_) {
    if (operand.written && operand.device == host) copy_out(operand);
    // Arrays of several libraries: each goes on in its own stream.
    if (operand.stream && stream_ && !stream_is_chosen_) order_streams(*stream_, *operand.stream);
  }
}

void set_factor(Call& call, const char* name, nb::handle given, float& value,
                const float*& pointer) {
  if (is_number(given)) {
    value = nb::cast<float>(nb::float_(given));
    return;
  }
  const View& view = call.input(name, given);
  if (view.type != WW_TYPE_F32) {
    wrong_type(name, " has the type ", dtype_name(view.type), ", but it must be float32");
  }
  if (view.size() != 1) {
    wrong_value(name, " has the shape ", to_text(view.shape), ", but it must have one element");
  }
  pointer = static_cast<const float*>(view.data());
}

std::int32_t alignment_of(const void* pointer) {
  return 1 << std::countr_zero(reinterpret_cast<Address>(pointer) | 16);
}

void set_random(Call& call, nb::handle seed, nb::handle offset, std::uint64_t& seed_value,
                std::uint64_t& offset_value, const std::uint64_t*& offset_pointer) {
  const auto to_word = [](const char* name, nb::handle given) {
    std::uint64_t word = 0;
    if (nb::try_cast(given, word)) return word;
    wrong_value(name, " is ", nb::repr(given).c_str(),
                ", but it must be an integer from 0 to 2^64");
  };
  // Processes that were forked from one parent must not share their draws.
  static const std::uint64_t entropy = std::uint64_t{std::random_device()()} << 32;
  static std::uint64_t calls = 0;
  const bool is_on_host = is_number(offset);
  if (is_on_host) offset_value = to_word("random_offset", offset);
  const nb::object drawn = seed.is_none() ? call.draw(is_on_host) : nb::borrow(seed);
  if (seed.is_none() && is_torch_tensor(drawn)) {  // The kernel adds it to the offset.
    offset_pointer = static_cast<const std::uint64_t*>(call.input("random_seed", drawn).data());
    return;
  }
  seed_value = drawn.is_none() ? (entropy ^ std::uint64_t(getpid()) << 40) + calls++
                               : to_word("random_seed", drawn);
  if (is_on_host) return;
  const View& view = call.input("random_offset", offset);
  if ((view.type != WW_TYPE_I64 && view.type != WW_TYPE_U64) || view.size() != 1) {
    wrong_type("random_offset has the type ", dtype_name(view.type), " and the shape ",
               to_text(view.shape), ", but it must be one 64-bit integer");
  }
  offset_pointer = static_cast<const std::uint64_t*>(view.data());
}

std::int32_t activation_named(nb::handle name) {
  if (name.is_none()) return WW_ACTIVATION_NONE;
  return 1 + index_of("activation", name, std::span(runtime::activation_names).subspan(1));
}

std::int32_t precision_named(nb::handle name, ww_type operands) {
  if (name.is_none()) return WW_TYPE_DEFAULT;
  static_assert(WW_TYPE_F32_SPLIT == WW_TYPE_TF32 + 1);
  const auto precisions = std::span(runtime::type_names).subspan(WW_TYPE_TF32, 2);
  const std::int32_t type = WW_TYPE_TF32 + index_of("precision", name, precisions);
  return operands == WW_TYPE_F32 ? type : WW_TYPE_DEFAULT;
}

void bind_calls(nb::module_& module) {
  constexpr auto inside = nb::rv_policy::reference_internal;
  nb::class_<Call>(module, "Call")
      .def(nb::init<nb::handle, nb::handle>(), "stream"_a.none(), "handle"_a.none() = nb::none())
      .def("input", &Call::input, "name"_a, "array"_a.none(), inside)
      .def("output", &Call::output, "name"_a, "array"_a.none(), inside)
      .def("argument", &Call::argument, "name"_a, "array"_a.none(), inside)
      .def("require_apart", [](const Call& call, const View& view) { call.require_apart(view); })
      .def("allocate", &Call::allocate)
      .def("deliver", &Call::deliver);
}

}  // namespace warpwright::python
