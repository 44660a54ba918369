// Loading and launching the kernels that compile() makes.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/native/call.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;
using Dimensions = std::array<unsigned, 3>;

// It serves every device and context.
class Image {
 public:
  explicit Image(const nb::bytes& image) {
    const OnDevice scope(current_device());
    check(driver().library_load_data(&library_, image.c_str(), nullptr, nullptr, 0, nullptr,
                                     nullptr, 0),
          "load the compiled kernels");
  }

  void launch(Call& call, const std::string& name, const std::vector<nb::bytes>& arguments,
              Dimensions grid, Dimensions block, std::optional<Dimensions> cluster,
              unsigned shared_bytes) const {
    std::vector<void*> pointers;
    pointers.reserve(arguments.size());
    for (const nb::bytes& each : arguments) pointers.push_back(const_cast<char*>(each.c_str()));
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    if (cluster) attribute.value.clusterDim = {(*cluster)[0], (*cluster)[1], (*cluster)[2]};

    call.run([&](ww_handle*, CUstream stream) {
      CUkernel kernel = nullptr;
      check(driver().library_get_kernel(&kernel, library_, name.c_str()), "find the kernel");
      if (shared_bytes > 0) {
        check(
            driver().kernel_set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          static_cast<int>(shared_bytes), kernel, current_device()),
            "reserve shared memory");
      }
      const CUlaunchConfig config{grid[0],  grid[1],      grid[2], block[0],   block[1],
                                  block[2], shared_bytes, stream,  &attribute, cluster ? 1U : 0U};
      check(driver().launch_kernel(&config, reinterpret_cast<CUfunction>(kernel), pointers.data(),
                                   nullptr),
            "run the kernel");
      return WW_SUCCESS;
    });
  }

 private:
  CUlibrary library_ = nullptr;  // Never unloaded, since a graph may hold its kernels.
};

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Image>(module, "Image")
      .def(nb::init<const nb::bytes&>())
      .def("launch", &Image::launch, "call"_a, "name"_a, "arguments"_a, "grid"_a, "block"_a,
           "cluster"_a.none(), "shared_bytes"_a);
}

}  // namespace warpwright::python
