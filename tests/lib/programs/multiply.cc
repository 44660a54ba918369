// A user's program. test_libraries.py compiles it against the built library.
#include <cstdio>
#include <warpwright/warpwright.hpp>

int main() {
  try {
    const ww::Handle handle;
    const ww::Buffer<float> values(handle, {1, 2, 3, 4, 5, 6});
    const ww::Buffer<float> product(handle, 4);
    handle.gemm(ww_gemm_desc_of(WW_TYPE_F32, 2, 2, 3),
                ww_gemm_args_of(values.data(), values.data(), product.data()));
    const std::vector<float> d = product.to_host();
    std::printf("%g %g %g %g\n", d[0], d[1], d[2], d[3]);
    return 0;
  } catch (const ww::Error& error) {
    std::printf("%s: %s\n", ww_status_name(error.status()), error.what());
    return 1;
  }
}
