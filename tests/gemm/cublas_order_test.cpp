// The entries with cuBLAS's arguments, on random arguments: against the definition of a
// column-major product on the emulator, and against cuBLAS itself on a GPU. The data are small
// integers, so results must be equal, in C's padding too.
#include <cublas_api.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <random>

#include "harness/bench/peer.hpp"
#include "harness/numbers.hpp"
#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {
namespace {

using Bytes = std::vector<unsigned char>;

struct Types {
  int input, output;
  cudaDataType cublas_input, cublas_output;
  cublasComputeType_t compute;
  int scalar;  // The type of alpha and beta follows the arithmetic.
};

constexpr Types all_types[] = {
    {WW_TYPE_F32, WW_TYPE_F32, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, WW_TYPE_F32},
    {WW_TYPE_F32, WW_TYPE_F32, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, WW_TYPE_F32},
    {WW_TYPE_F16, WW_TYPE_F16, CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F, WW_TYPE_F32},
    {WW_TYPE_F16, WW_TYPE_F16, CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F, WW_TYPE_F16},
    {WW_TYPE_F16, WW_TYPE_F32, CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F, WW_TYPE_F32},
    {WW_TYPE_BF16, WW_TYPE_BF16, CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F, WW_TYPE_F32},
    {WW_TYPE_I8, WW_TYPE_I32, CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, WW_TYPE_I32},
    {WW_TYPE_I8, WW_TYPE_F32, CUDA_R_8I, CUDA_R_32F, CUBLAS_COMPUTE_32F, WW_TYPE_F32},
};

struct ColumnMajor {
  ColumnMajor(int type, int rows, int columns, int batch, int unit, std::mt19937& random)
      : type(type),
        leading((rows + unit - 1) / unit * unit + unit * static_cast<int>(random() % 3)),
        stride(leading * columns + 16 * static_cast<int>(random() % 2)),
        bytes(size_of(type) * stride * batch),
        block(rig().device.memory().take(bytes.size())) {
    for (size_t at = 0; at < bytes.size(); at += size_of(type)) {
      encode(type, static_cast<int>(random() % 3) - 1, &bytes[at]);
    }
    upload();
  }

  void upload() const { rig().device.upload(*block, bytes.data(), bytes.size()); }
  Bytes download() const { return rig().device.download<unsigned char>(*block, bytes.size()); }
  void* pointer() const { return reinterpret_cast<void*>(*block); }
  size_t offset(int matrix, int row, int column) const {
    return size_of(type) * static_cast<size_t>(matrix * stride + column * leading + row);
  }
  double at(int matrix, int row, int column, bool transposed = false) const {
    return decode(type,
                  &bytes[transposed ? offset(matrix, column, row) : offset(matrix, row, column)]);
  }
  // Zeros of either sign are alike.
  std::vector<double> values(const Bytes& from) const {
    std::vector<double> all;
    for (size_t at = 0; at < from.size(); at += size_of(type))
      all.push_back(decode(type, &from[at]));
    return all;
  }

  int type, leading, stride;
  Bytes bytes;
  Block block;
};

class Cublas {
 public:
  Cublas() { EXPECT_EQ(find<decltype(cublasCreate_v2)>("cublasCreate_v2")(&handle_), 0); }
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() { find<decltype(cublasDestroy_v2)>("cublasDestroy_v2")(handle_); }

  // The header overloads these functions, so their types are taken from the arguments.
  template <typename... Arguments>
  cublasStatus_t call(const char* name, Arguments... arguments) const {
    return find<cublasStatus_t(cublasHandle_t, Arguments...)>(name)(handle_, arguments...);
  }

 private:
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  void* library_ = open_vendor_library("cublas");
  cublasHandle_t handle_ = nullptr;
};

// Returns whether cuBLAS, too, accepted the arguments.
bool compare_once(const Types& types, const Cublas* cublas, std::mt19937& random) {
  const int unit = types.input == WW_TYPE_I8 ? 4 : 1;  // cuBLAS's rule.
  const auto extent = [&](int most) {
    return (1 + static_cast<int>(random() % (most / unit))) * unit;
  };
  const int m = extent(cublas != nullptr ? 300 : 40);
  const int n = extent(cublas != nullptr ? 300 : 40);
  const int k = extent(48);
  const int batch = random() % 3 == 0 ? 3 : 1;
  const auto op_a = static_cast<cublasOperation_t>(random() % 3);
  const auto op_b = static_cast<cublasOperation_t>(random() % 2);
  const int alpha = std::array{1, -2, 1, 0}[random() % 4];
  const int beta = std::array{0, 1, -2}[random() % 3];
  SCOPED_TRACE(fmt::format("{} to {}, compute {}, ops {} {}, {}x{}x{}, batch {}, alpha {}, beta {}",
                           runtime::type_names[types.input], runtime::type_names[types.output],
                           static_cast<int>(types.compute), static_cast<int>(op_a),
                           static_cast<int>(op_b), m, n, k, batch, alpha, beta));
  const ColumnMajor a(types.input, op_a ? k : m, op_a ? m : k, batch, unit, random);
  const ColumnMajor b(types.input, op_b ? n : k, op_b ? k : n, batch, unit, random);
  const ColumnMajor c(types.output, m, n, batch, unit, random);
  uint32_t scalars[2] = {};
  encode(types.scalar, alpha, &scalars[0]);
  encode(types.scalar, beta, &scalars[1]);

  ww_handle* handle = rig().library.handle();
  const ww_status status =
      batch == 1 ? ww_gemm_ex(handle, op_a, op_b, m, n, k, &scalars[0], a.pointer(),
                              types.cublas_input, a.leading, b.pointer(), types.cublas_input,
                              b.leading, &scalars[1], c.pointer(), types.cublas_output, c.leading,
                              types.compute, CUBLAS_GEMM_DEFAULT)
                 : ww_gemm_strided_batched_ex(handle, op_a, op_b, m, n, k, &scalars[0], a.pointer(),
                                              types.cublas_input, a.leading, a.stride, b.pointer(),
                                              types.cublas_input, b.leading, b.stride, &scalars[1],
                                              c.pointer(), types.cublas_output, c.leading, c.stride,
                                              batch, types.compute, CUBLAS_GEMM_DEFAULT);
  if (status == WW_ERROR_UNSUPPORTED && !rig().library.options().catalogs.empty()) return false;
  EXPECT_EQ(status, WW_SUCCESS) << ww_last_error();
  const std::vector<double> ours = c.values(c.download());

  Bytes defined = c.bytes;
  for (int index = 0; index < batch * m * n && cublas == nullptr; ++index) {
    const int matrix = index / (m * n), row = index / n % m, column = index % n;
    double sum = 0;
    for (int term = 0; term < k; ++term) {
      sum += a.at(matrix, row, term, op_a != 0) * b.at(matrix, term, column, op_b != 0);
    }
    encode(c.type, alpha * sum + beta * c.at(matrix, row, column),
           &defined[c.offset(matrix, row, column)]);
  }
  if (cublas != nullptr) {
    c.upload();
    const cublasStatus_t theirs =
        batch == 1 ? cublas->call("cublasGemmEx", op_a, op_b, m, n, k, &scalars[0], a.pointer(),
                                  types.cublas_input, a.leading, b.pointer(), types.cublas_input,
                                  b.leading, &scalars[1], c.pointer(), types.cublas_output,
                                  c.leading, types.compute, CUBLAS_GEMM_DEFAULT)
                   : cublas->call("cublasGemmStridedBatchedEx", op_a, op_b, m, n, k, &scalars[0],
                                  a.pointer(), types.cublas_input, a.leading, int64_t{a.stride},
                                  b.pointer(), types.cublas_input, b.leading, int64_t{b.stride},
                                  &scalars[1], c.pointer(), types.cublas_output, c.leading,
                                  int64_t{c.stride}, batch, types.compute, CUBLAS_GEMM_DEFAULT);
    if (theirs != CUBLAS_STATUS_SUCCESS) return false;
    defined = c.download();
  }
  EXPECT_TRUE(ours == c.values(defined));
  return true;
}

TEST(CublasOrder, AgreesOnRandomArguments) {
  std::optional<Cublas> cublas;
  if (!rig().device.is_emulator()) cublas.emplace();
  std::mt19937 random(1);
  const int rounds = cublas ? 20 : 4;
  int compared = 0;
  for (const Types& types : all_types) {
    for (int round = 0; round < rounds; ++round) {
      compared += compare_once(types, cublas ? &*cublas : nullptr, random);
    }
  }
  fmt::print("{} of {} calls were compared\n", compared, rounds * std::size(all_types));
  EXPECT_GE(compared, rounds);
}

}  // namespace
}  // namespace warpwright::harness
