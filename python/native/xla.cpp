// The handler through which XLA runs any operation, on a thread of its own and without the GIL.
// jax/_call.py writes its attributes. They hold no address, so a compiled program can be stored.
#include <warpwright/operation.h>

#include <algorithm>
#include <list>

#include "python/native/device.hpp"
#include "python/native/module.hpp"
#include "python/native/xla_abi.hpp"

namespace warpwright::python {
namespace {

constexpr Address workspace_alignment = 256;

template <typename Value>
const Value& attribute(const xla::Attributes& attributes, std::string_view name) {
  for (std::int64_t index = 0; index < attributes.count; ++index) {
    if (attributes.names[index]->view() == name) {
      return *static_cast<const Value*>(attributes.values[index]);
    }
  }
  runtime::fail(WW_ERROR_INVALID_ARGUMENT, "the call lacks the attribute ", name);
}

// Calls use(index, number) for each entry of the dictionary `name`, whose keys are among `known`.
template <typename Number, typename Info, typename Use>
void for_each_entry(const xla::Frame& frame, std::string_view name, std::span<const Info> known,
                    Use use) {
  const auto& entries = attribute<xla::Attributes>(frame.attributes, name);
  for (std::int64_t entry = 0; entry < entries.count; ++entry) {
    const std::string_view key = entries.names[entry]->view();
    const auto found = std::ranges::find(known, key, &Info::name);
    if (found == known.end()) {
      runtime::fail(WW_ERROR_UNSUPPORTED, key, " is not among the operation's ", name);
    }
    const auto* scalar = static_cast<const xla::Scalar*>(entries.values[entry]);
    use(found - known.begin(), *static_cast<const Number*>(scalar->value));
  }
}

std::size_t size_of(const xla::Buffer& buffer) {
  std::size_t count = 1;
  for (const std::int64_t extent : std::span(buffer.extents, buffer.rank)) count *= extent;
  return count;
}

class Request {
 public:
  explicit Request(const xla::Frame& frame)
      : library_(default_handle()), workspace_(*frame.outputs.all().back()) {
    const std::string name(attribute<xla::Text>(frame.attributes, "operation").view());
    check(ww_find_operation(library_, name.c_str(), &operation_));
    const std::span fields(operation_->fields, operation_->field_count);
    const std::span scalars(operation_->scalars, operation_->scalar_count);
    const std::span tensors(operation_->tensors, operation_->tensor_count);

    for_each_entry<std::int64_t>(frame, "fields", fields, [&](auto index, std::int64_t value) {
      fields_.push_back({fields[index].name, value});
    });
    for (const ww_scalar_info& scalar : scalars) scalars_.push_back(scalar.default_value);
    for_each_entry<float>(frame, "scalars", scalars,
                          [&](auto index, float value) { scalars_[index].real = value; });
    buffers_.resize(tensors.size());
    for_each_entry<std::int64_t>(frame, "tensors", tensors, [&](auto index, std::int64_t place) {
      const bool is_input = tensors[index].access == WW_READ;
      buffers_[index] = (is_input ? frame.inputs : frame.outputs).all()[place];
    });
  }

  void run(void* stream) const {
    std::vector<const void*> pointers;
    pointers.reserve(buffers_.size());
    for (const xla::Buffer* buffer : buffers_) pointers.push_back(buffer ? buffer->data : nullptr);
    call(pointers, reinterpret_cast<Address>(workspace_.data), static_cast<CUstream>(stream));
  }

  // The emulator cannot reach the host's memory.
  void run_on_copies() const {
    if (!is_emulator()) {
      runtime::fail(WW_ERROR_INVALID_ARGUMENT, "the arrays are on JAX's CPU platform, but they ",
                    "must be on a GPU; host arrays work only with WARPWRIGHT_DEVICE=emulator");
    }
    std::vector<ww_tensor_shape> shapes(buffers_.size());
    const ww_problem resolved = problem();
    check(ww_resolve(library_, &resolved, nullptr, shapes.data(), nullptr));
    const auto bytes = [&](std::size_t index) {
      return size_of(*buffers_[index]) * element_bytes(static_cast<ww_type>(shapes[index].type));
    };
    const auto has_access = [&](std::size_t index, ww_access access) {
      return buffers_[index] && bytes(index) > 0 && operation_->tensors[index].access == access;
    };

    const OnDevice scope(0);
    std::list<Memory> copies;
    std::vector<const void*> pointers(buffers_.size());
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
      if (buffers_[index] == nullptr) continue;
      const Address copy = copies.emplace_back(bytes(index), 0, false).address();
      pointers[index] = reinterpret_cast<const void*>(copy);
      if (!has_access(index, WW_READ)) continue;
      check(driver().copy_to_device(copy, buffers_[index]->data, bytes(index)),
            "copy to the emulator");
    }
    call(pointers, copies.emplace_back(size_of(workspace_), 0, false).address(), nullptr);
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
      if (!has_access(index, WW_WRITE)) continue;
      const auto copy = reinterpret_cast<Address>(pointers[index]);
      check(driver().copy_to_host(buffers_[index]->data, copy, bytes(index)),
            "copy from the emulator");
    }
  }

 private:
  ww_problem problem() const {
    return {sizeof(ww_problem), operation_->name, fields_.data(), fields_.size()};
  }

  // Since a workspace is always given, the runtime never allocates, which XLA's graphs forbid.
  void call(const std::vector<const void*>& pointers, Address workspace, CUstream stream) const {
    const ww_problem called = problem();
    const Address aligned = (workspace / workspace_alignment + 1) * workspace_alignment;
    const ww_arguments args{sizeof args,
                            pointers.data(),
                            pointers.size(),
                            scalars_.data(),
                            scalars_.size(),
                            reinterpret_cast<void*>(aligned),
                            size_of(workspace_) - workspace_alignment};
    check(ww_call(library_, &called, &args, stream));
  }

  ww_handle* library_;
  const xla::Buffer& workspace_;  // Bytes, with room to align them.
  const ww_operation* operation_ = nullptr;
  std::vector<ww_field> fields_;
  std::vector<ww_scalar> scalars_;
  std::vector<const xla::Buffer*> buffers_;  // For each of the operation's tensors, or null.
};

template <bool is_on_host>
xla::Error* serve(xla::Frame* frame) noexcept {
  const xla::Extension* extension = frame->head.extension;
  if (extension != nullptr && extension->kind == xla::Extension::asks_for_metadata) {
    extension->metadata->version = {{sizeof(xla::Version), nullptr}, 0, 3};
    extension->metadata->traits = xla::Extension::Metadata::may_be_captured;
    return nullptr;
  }
  try {
    const Request request(*frame);
    if constexpr (is_on_host) {
      request.run_on_copies();
    } else {
      if (is_emulator()) {
        runtime::fail(WW_ERROR_INVALID_ARGUMENT, "the arrays are on a GPU, but WARPWRIGHT_DEVICE ",
                      "is emulator; unset it, or set JAX_PLATFORMS=cpu");
      }
      xla::StreamRequest found{.context = frame->context};
      if (xla::Error* error = frame->api->find_stream(&found)) return error;
      request.run(found.stream);
    }
    return nullptr;
  } catch (const std::exception& error) {
    constexpr int failed_precondition = 9;
    xla::ErrorRequest failure{.message = error.what(), .code = failed_precondition};
    return frame->api->make_error(&failure);
  }
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("xla_handler", [](bool is_on_host) {
    return nb::capsule(reinterpret_cast<void*>(is_on_host ? serve<true> : serve<false>));
  });
  module.attr("WORKSPACE_ALIGNMENT") = workspace_alignment;
}

}  // namespace warpwright::python
