// A program on the driver API, which loads PTX and packs its arguments itself.
#include <cuda.h>

#include <cstdio>

#define OK(call) \
  if ((call) != CUDA_SUCCESS) return std::puts(#call), 9

const char* const source = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .global .u32 total = 40;
.visible .entry add(.param .u32 amount) {
  .reg .u32 value;
  ld.param.u32 value, [amount];
  red.global.add.u32 [total], value;
})";

int main() {
  CUcontext context;
  CUmodule module;
  CUfunction add;
  CUdeviceptr total;
  OK(cuInit(0));
  OK(cuCtxCreate_v4(&context, nullptr, 0, 0));
  OK(cuModuleLoadData(&module, source));
  OK(cuModuleGetFunction(&add, module, "add"));
  OK(cuModuleGetGlobal(&total, nullptr, module, "total"));

  void* launch = nullptr;
  OK(cuGetProcAddress("cuLaunchKernel", &launch, CUDA_VERSION, 0, nullptr));
  int value = 2;
  size_t bytes = sizeof value;
  void* packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &value, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                    CU_LAUNCH_PARAM_END};
  OK(reinterpret_cast<decltype(&cuLaunchKernel)>(launch)(add, 2, 1, 1, 3, 1, 1, 0, nullptr, nullptr,
                                                         packed));
  OK(cuMemcpyDtoH(&value, total, sizeof value));
  std::printf("%d, and %d for bad PTX\n", value, cuModuleLoadData(&module, "nonsense"));
  OK(cuCtxDestroy(context));
}
