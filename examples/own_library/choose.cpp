// Shows which of the library's variants an H100 would run for a shape, then runs it here.
// With no GPU, set WARPWRIGHT_DEVICE=emulator.
#include <mykernels.h>
#include <warpwright/warpwright.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

void check(ww_status status) {
  if (status == WW_SUCCESS) return;
  std::fprintf(stderr, "%s\n", ww_last_error());
  std::exit(EXIT_FAILURE);
}

void print_candidate(const ww_candidate* candidate, void* /*user_data*/) {
  if (candidate->reason != nullptr) {
    std::printf("%-32s %s\n", candidate->variant, candidate->reason);
  } else {
    std::printf("%-32s %.1f us predicted\n", candidate->variant, candidate->predicted_us);
  }
}

}  // namespace

int main() {
  const ww_catalog* catalogs[] = {mykernels_catalog()};
  const ww_options options = {.size = sizeof options, .catalogs = catalogs, .catalog_count = 1};
  ww_handle* handle = nullptr;
  check(ww_create_from(&options, &handle));

  constexpr size_t side = 20;
  const ww_gemm_desc desc = ww_gemm_desc_of(WW_TYPE_F32, side, side, side);
  ww_device_info h100 = {.size = sizeof h100};
  check(ww_known_device("h100", &h100));
  check(ww_gemm_candidates(handle, &desc, nullptr, &h100, print_candidate, nullptr));

  std::vector<float> matrix(side * side, 1.0F);
  const size_t bytes = matrix.size() * sizeof(float);
  void* ones = nullptr;
  void* square = nullptr;
  check(ww_allocate(handle, bytes, &ones));
  check(ww_allocate(handle, bytes, &square));
  check(ww_copy_to_device(handle, ones, matrix.data(), bytes));
  const ww_gemm_args args = ww_gemm_args_of(ones, ones, square);
  check(ww_gemm(handle, &desc, &args, nullptr));
  check(ww_copy_to_host(handle, matrix.data(), square, bytes));
  check(ww_free(handle, ones));
  check(ww_free(handle, square));
  ww_destroy(handle);

  const auto [least, most] = std::ranges::minmax(matrix);
  std::printf("every element of the product is from %g to %g\n", least, most);
  return EXIT_SUCCESS;
}
