// Shows which of the library's variants an H100 would run for a shape, then runs it here.
// With no GPU, set WARPWRIGHT_DEVICE=emulator.
#include <mykernels.h>

#include <algorithm>
#include <iostream>
#include <vector>
#include <warpwright/warpwright.hpp>

int main() try {
  constexpr int side = 20;
  const ww::Handle handle(mykernels_catalog());
  const ww_gemm_desc desc = ww_gemm_desc_of(WW_TYPE_F32, side, side, side);

  const ww_device_info h100 = ww::known_device("h100");
  for (const ww::Candidate& candidate : handle.candidates(desc, &h100)) {
    if (candidate.legal)
      std::cout << candidate.variant << ": " << candidate.predicted_us << " us\n";
  }

  const ww::Buffer<float> ones(handle, std::vector<float>(side * side, 1));
  const ww::Buffer<float> square(handle, ones.size());
  handle.gemm(desc, ww_gemm_args_of(ones.data(), ones.data(), square.data()));

  const std::vector<float> product = square.to_host();
  const auto [least, most] = std::minmax_element(product.begin(), product.end());
  std::cout << "the product's elements range from " << *least << " to " << *most << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
