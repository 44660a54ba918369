// Launches the kernels in kernels/.
#include <algorithm>
#include <cstddef>

#include "harness/numbers.hpp"
#include "harness/oracle/bound.hpp"
#include "harness/oracle/gathering.hpp"
#include "harness/oracle/oracle.hpp"

asm(".pushsection .rodata\n"
    "# " WW_ORACLE_HASH
    "\n"
    ".balign 16\n"
    "warpwright_oracle_cubin: .incbin \"" WW_ORACLE
    ".cubin\"\n"
    "warpwright_oracle_ptx: .incbin \"" WW_ORACLE
    ".ptx\"\n"
    ".byte 0\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char warpwright_oracle_cubin[];
extern "C" [[gnu::visibility("hidden")]] const char warpwright_oracle_ptx[];

namespace warpwright::harness {
namespace {

constexpr int64_t block_threads = 256;
constexpr int64_t tile_side = 64;

static_assert(offsetof(Tally, written_in_result) == 8 && offsetof(Tally, squared_error) == 32 &&
              offsetof(Tally, squared_expected) == 40 && offsetof(Tally, worst) == 48);

static_assert(sizeof(Place) == 24);

int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }

// As kernels/views.ptx reads it: a header, and then the places.
Block upload(Device& device, const View& view) {
  struct {
    CUdeviceptr rows, columns;
    std::array<int32_t, 4> limits;
  } header = {.limits = view.limits};
  const size_t row_bytes = view.rows.size() * sizeof(Place);
  const size_t column_bytes = view.columns.size() * sizeof(Place);
  Block block = device.memory().take(sizeof header + row_bytes + column_bytes);
  header.rows = *block + sizeof header;
  header.columns = header.rows + row_bytes;
  device.upload(*block, &header, sizeof header);
  device.upload(header.rows, view.rows.data(), row_bytes);
  device.upload(header.columns, view.columns.data(), column_bytes);
  return block;
}

class DeviceOracle : public Oracle {
 public:
  explicit DeviceOracle(Device& device)
      : device_(device),
        resident_blocks_(8 * device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
        tally_(device.memory().take(sizeof(Tally))) {
    const bool is_hopper = device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == 9;
    const char* image = is_hopper ? warpwright_oracle_cubin : warpwright_oracle_ptx;
    CUlibrary library = nullptr;
    device.check(device.driver().library_load_data(&library, image, nullptr, nullptr, 0, nullptr,
                                                   nullptr, 0),
                 "load the reference kernels");
    library_ = {library, device.driver().library_unload};
    fill_ = find("fill");
    multiply_ = find("multiply");
    pool_ = find("pool");
    finish_ = find("finish");
    compare_ = find("compare");
    count_written_ = find("count_written");
    device.set_bytes(*tally_, 0, sizeof(Tally));
  }

  void fill(const Matrix& matrix, const Filling& filling) override {
    launch(fill_, blocks_for(matrix.elements()), matrix.address, matrix.type, matrix.elements(),
           matrix.rows, matrix.columns, matrix.leading, matrix.stride, filling.data, filling.seed,
           filling.scale, filling.kept_bits);
  }

  void expect(const Problem& problem, const Inputs& in, CUdeviceptr to) override {
    if (!problem.windowed) {
      multiply(problem, in, to);
    } else {
      device_.set_bytes(to, 0, layout_of_d(problem).elements() * sizeof(Expectation));
      if (const auto* pooling = std::get_if<runtime::PoolProblem>(&*problem.windowed)) {
        pool(*pooling, in, to);
      } else if (problem.alpha != 0) {
        convolve(Window(*problem.windowed), in, to);
      }
    }
    const Bound bound = bound_of(problem);
    const int64_t elements = layout_of_d(problem).elements();
    launch(finish_, blocks_for(elements), to, elements, problem.m, problem.n,  //
           double{problem.alpha}, in.scale_a.address, problem.scale_mode_a, in.scale_b.address,
           problem.scale_mode_b,                                                      //
           double{problem.beta}, in.c.address, in.c.type, in.c.leading, in.c.stride,  //
           in.bias.address, in.bias.type, problem.bias_axis,                          //
           problem.activation, problem.c_after_activation,                            //
           bound.summation, bound.epilogue, bound.gate, bound.relative, bound.absolute,
           bound.limit);
  }

  Tally judge(const Matrix& result, CUdeviceptr expectations, Region buffer,
              const std::vector<Region>& guards) override {
    device_.set_bytes(*tally_, 0, sizeof(Tally));
    launch(compare_, blocks_for(result.elements()), result.address, result.type, result.elements(),
           result.rows, result.columns, result.leading, result.stride, expectations, *tally_);
    count_written(buffer, size_of(result.type), offsetof(Tally, written_in_buffer));
    for (const Region& guard : guards) count_written(guard, 1, offsetof(Tally, written_in_guards));
    Tally tally;
    device_.download(&tally, *tally_, sizeof tally);
    return tally;
  }

  void sweep(Region region) override {
    count_written(region, 4, offsetof(Tally, written_in_guards));
  }

 private:
  void multiply(const Problem& problem, const Inputs& in, CUdeviceptr to) const {
    const int64_t one = 1;
    const CUdeviceptr no_view = 0;
    const int64_t tiles =
        ceil_div(problem.m, tile_side) * ceil_div(problem.n, tile_side) * problem.outputs();
    const int64_t summed = problem.alpha == 0 ? 0 : problem.sum_batch ? problem.batch : 1;
    launch(multiply_, tiles, to, problem.m * problem.n, no_view,  //
           problem.m, problem.n, problem.k, summed,               //
           in.a.address, in.a.type, problem.transpose_a ? one : in.a.leading,
           problem.transpose_a ? in.a.leading : one, in.a.stride, no_view,  //
           in.b.address, in.b.type, problem.transpose_b ? in.b.leading : one,
           problem.transpose_b ? one : in.b.leading, in.b.stride, no_view);
  }

  void convolve(const Window& window, const Inputs& in, CUdeviceptr to) const {
    const auto [a, b, d] = ConvolutionViews(window);
    const Block views[] = {upload(device_, a), upload(device_, b), upload(device_, d)};
    const int64_t m = std::ssize(d.rows), n = std::ssize(d.columns), k = std::ssize(a.columns);
    const int64_t zero = 0, one = 1, size = size_of(in.a.type);
    for (int64_t group = 0; group < window.groups; ++group) {
      launch(multiply_, ceil_div(m, tile_side) * ceil_div(n, tile_side) * window.n,
             to + group * d.group_stride * sizeof(Expectation), d.image_stride, *views[2],  //
             m, n, k, one,                                                                  //
             in.a.address + group * a.group_stride * size, in.a.type, zero, zero, a.image_stride,
             *views[0],  //
             in.b.address + group * b.group_stride * size, in.b.type, zero, zero, b.image_stride,
             *views[1]);
    }
  }

  void pool(const runtime::PoolProblem& problem, const Inputs& in, CUdeviceptr to) const {
    const auto [input, output] = PoolingViews(Window(problem));
    const Block views[] = {upload(device_, input), upload(device_, output)};
    const int64_t windows = std::ssize(input.rows);
    const CUdeviceptr none = 0;
    launch(pool_, blocks_for(problem.n * windows), to, problem.n, windows, input.columns.size(),
           static_cast<int32_t>(problem.mode), static_cast<int32_t>(problem.type),  //
           problem.reads_input() ? in.a.address : none, *views[0], input.image_stride,
           problem.reads_output_gradient() ? in.b.address : none, *views[1], output.image_stride);
  }

  CUfunction find(const char* name) const {
    CUkernel kernel = nullptr;
    CUfunction function = nullptr;
    device_.check(device_.driver().library_get_kernel(&kernel, library_.get(), name),
                  "find a reference kernel");
    device_.check(device_.driver().kernel_get_function(&function, kernel),
                  "load a reference kernel");
    return function;
  }

  int64_t blocks_for(int64_t elements) const {
    return std::min(ceil_div(elements, 2 * block_threads), resident_blocks_);
  }

  // Each argument must have the size of its parameter.
  template <typename... Arguments>
  void launch(CUfunction function, int64_t blocks, Arguments... arguments) const {
    if (blocks == 0) return;
    void* pointers[] = {&arguments...};
    const CUlaunchConfig config = {
        static_cast<unsigned>(blocks), 1, 1, block_threads, 1, 1, 0, device_.stream()};
    device_.check(device_.driver().launch_kernel(&config, function, pointers, nullptr),
                  "launch a reference kernel");
  }

  void count_written(Region region, int size, size_t field) const {
    const int64_t elements = region.bytes / size;
    launch(count_written_, blocks_for(elements), region.address, size, elements, *tally_ + field);
  }

  Device& device_;
  int64_t resident_blocks_;
  Block tally_;
  Owned<CUlibrary> library_;
  CUfunction fill_ = nullptr;
  CUfunction multiply_ = nullptr;
  CUfunction pool_ = nullptr;
  CUfunction finish_ = nullptr;
  CUfunction compare_ = nullptr;
  CUfunction count_written_ = nullptr;
};

}  // namespace

std::unique_ptr<Oracle> make_device_oracle(Device& device) {
  return std::make_unique<DeviceOracle>(device);
}

}  // namespace warpwright::harness
