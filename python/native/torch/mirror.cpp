#include "python/native/torch/mirror.hpp"

#include "python/native/call.hpp"

namespace warpwright::pytorch {
namespace {

using python::check, python::driver;

std::uintptr_t start_of(const Tensor* tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor->data);
}

python::View view_of(const Tensor& tensor) {
  return {.type = tensor.type,
          .shape = {tensor.shape.begin(), tensor.shape.end()},
          .strides = {tensor.strides.begin(), tensor.strides.end()}};
}

std::size_t bytes_spanned(const Tensor& tensor) { return view_of(tensor).span().second; }

}  // namespace

std::uintptr_t skew_of(const Tensor& tensor) {
  const std::uintptr_t skew = start_of(&tensor) % 16;
  return skew % python::element_bytes(tensor.type) == 0 ? skew : 0;
}

Mirror::Mirror(std::vector<const Tensor*> tensors) {
  std::ranges::sort(tensors, {}, start_of);
  for (auto first = tensors.begin(), next = first; first != tensors.end();) {
    const std::uintptr_t start = start_of(*first), skew = skew_of(**first);
    std::uintptr_t end = start + 1;
    for (; next != tensors.end() && start_of(*next) < end; ++next) {
      end = std::max(end, start_of(*next) + bytes_spanned(**next));
    }
    const CUdeviceptr copy =
        memories_.emplace_back(skew + end - start, python::current_device(), false).address() +
        skew;
    check(driver().copy_to_device(copy, (*first)->data, end - start), "copy to the emulator");
    for (; first != next; ++first) addresses_[(*first)->data] = copy + (start_of(*first) - start);
  }
}

void* Mirror::address_of(const Tensor& tensor) const {
  return reinterpret_cast<void*>(addresses_.at(tensor.data));
}

void Mirror::copy_back(const Tensor& tensor) const {
  std::vector<std::byte> copy(bytes_spanned(tensor));
  check(driver().copy_to_host(copy.data(), addresses_.at(tensor.data), copy.size()),
        "copy from the emulator");
  python::copy_elements(view_of(tensor), 0, copy.data(), static_cast<std::byte*>(tensor.data));
}

}  // namespace warpwright::pytorch
