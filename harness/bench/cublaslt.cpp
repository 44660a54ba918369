#include "harness/bench/peer.hpp"

#include <cublasLt.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include "harness/settings.hpp"
#include "lib/operations/gemm.hpp"
#include "support/error.hpp"

namespace warpwright::harness {
namespace {

using runtime::GemmProblem;

constexpr size_t workspace_limit = size_t{64} << 20;
constexpr int most_candidates = 8;

// The functions that we call, under their own names.
struct Api {
  void* library = open_vendor_library("cublasLt");

  void* find(const char* name) const {
    void* address = dlsym(library, name);
    if (address == nullptr) {
      throw Error(Failure::missing, fmt::format("this cuBLASLt has no {}", name),
                  {"it must be from CUDA 12 or later"});
    }
    return address;
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define WW_FIND(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
  WW_FIND(cublasLtCreate);
  WW_FIND(cublasLtDestroy);
  WW_FIND(cublasLtGetVersion);
  WW_FIND(cublasLtGetStatusString);
  WW_FIND(cublasLtMatmul);
  WW_FIND(cublasLtMatmulAlgoGetHeuristic);
  WW_FIND(cublasLtMatmulDescCreate);
  WW_FIND(cublasLtMatmulDescDestroy);
  WW_FIND(cublasLtMatmulDescSetAttribute);
  WW_FIND(cublasLtMatmulPreferenceCreate);
  WW_FIND(cublasLtMatmulPreferenceDestroy);
  WW_FIND(cublasLtMatmulPreferenceSetAttribute);
  WW_FIND(cublasLtMatrixLayoutCreate);
  WW_FIND(cublasLtMatrixLayoutDestroy);
  WW_FIND(cublasLtMatrixLayoutSetAttribute);
#undef WW_FIND
};

const Api& api() {
  static const Api functions;
  return functions;
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(Failure::check,
              fmt::format("cuBLASLt failed: {}", api().cublasLtGetStatusString(status)));
}

cudaDataType data_type(int type) {
  const cudaDataType types[] = {CUDA_R_32F,     CUDA_R_32F,     CUDA_R_16F, CUDA_R_16BF,
                                CUDA_R_8F_E4M3, CUDA_R_8F_E5M2, CUDA_R_8I,  CUDA_R_32I};
  return types[type];
}

bool has_counterpart(const GemmProblem& problem, bool device_scalars) {
  return !problem.sum_batch && problem.bias_axis != WW_BIAS_PER_ROW &&
         problem.activation <= WW_ACTIVATION_GELU && !problem.c_after_activation &&
         !(device_scalars && problem.type_compute == WW_TYPE_I32) && !problem.empty() &&
         problem.k > 0 && problem.broadcast_c == WW_BROADCAST_NONE;
}

cublasLtEpilogue_t epilogue_of(const GemmProblem& problem) {
  const cublasLtEpilogue_t epilogues[][2] = {{CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
                                             {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
                                             {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS}};
  return epilogues[problem.activation][problem.bias_axis == WW_BIAS_NONE ? 0 : 1];
}

// cuBLASLt is column-major, so it computes the transpose: its A is our B, and its B our A.
class Product {
 public:
  Product(Owned<cublasLtHandle_t> handle, const GemmProblem& problem, bool device_scalars)
      : handle_(std::move(handle)),
        problem_(problem),
        a_(describe_matrix(problem.type_b, problem.transpose_b ? problem.k : problem.n,
                           problem.transpose_b ? problem.n : problem.k, problem.ldb,
                           problem.stride_b)),
        b_(describe_matrix(problem.type_a, problem.transpose_a ? problem.m : problem.k,
                           problem.transpose_a ? problem.k : problem.m, problem.lda,
                           problem.stride_a)),
        c_(describe_matrix(problem.type_c, problem.n, problem.m, problem.ldc, problem.stride_c)),
        d_(describe_matrix(problem.type_d, problem.n, problem.m, problem.ldd, problem.stride_d)) {
    const bool is_tf32 = problem.type_compute == WW_TYPE_TF32;
    const cublasComputeType_t compute = is_integer() ? CUBLAS_COMPUTE_32I
                                        : is_tf32    ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t made = nullptr;
    check(api().cublasLtMatmulDescCreate(&made, compute, is_integer() ? CUDA_R_32I : CUDA_R_32F));
    operation_ = {made, api().cublasLtMatmulDescDestroy};
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(problem));
    if (problem.type_bias != problem.type_d) {
      set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, data_type(problem.type_bias));
    }
    if (problem.fast_accumulation) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
    if (device_scalars) set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
    if (problem.scale_mode_b == WW_SCALE_PER_ROW) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    }
    if (problem.scale_mode_a == WW_SCALE_PER_ROW) {
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    }
  }

  // A scale for each 1 x 128 elements of A, and for each 128 x 128 of B.
  void scale_by_blocks() {
    problem_.scale_mode_a = problem_.scale_mode_b = WW_SCALE_PER_TENSOR;  // They have pointers.
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
  }

  std::vector<cublasLtMatmulHeuristicResult_t> algorithms() const {
    cublasLtMatmulPreference_t made = nullptr;
    check(api().cublasLtMatmulPreferenceCreate(&made));
    const Owned<cublasLtMatmulPreference_t> owner(made, api().cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(api().cublasLtMatmulPreferenceSetAttribute(made, attribute, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_limit});
    for (const auto& [attribute, bytes] :
         {std::pair{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem_.align_b},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem_.align_a},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem_.align_c},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem_.align_d}}) {
      if (bytes < 16) prefer(attribute, static_cast<uint32_t>(bytes));
    }
    // The heuristic looks at whether these are null, and at their alignment, but does not read
    // them.
    const auto* placeholder = reinterpret_cast<const void*>(uintptr_t{256});
    set_pointers(placeholder, placeholder, placeholder);

    std::vector<cublasLtMatmulHeuristicResult_t> results(most_candidates);
    int count = 0;
    const cublasStatus_t status = api().cublasLtMatmulAlgoGetHeuristic(
        handle_.get(), operation_.get(), a_.get(), b_.get(), c_.get(), d_.get(), made,
        most_candidates, results.data(), &count);
    results.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
    return results;
  }

  void launch(const cublasLtMatmulAlgo_t& algorithm, const Arguments& args, CUstream stream) const {
    set_pointers(args["bias"], args["scale_a"], args["scale_b"]);
    const float reals[] = {static_cast<float>(args.scalar("alpha").real),
                           static_cast<float>(args.scalar("beta").real)};
    const int32_t integers[] = {static_cast<int32_t>(reals[0]), static_cast<int32_t>(reals[1])};
    const auto scalar = [&](const void* pointer, int index) -> const void* {
      if (is_integer()) return &integers[index];
      return pointer != nullptr ? pointer : &reals[index];
    };
    check(api().cublasLtMatmul(handle_.get(), operation_.get(), scalar(args["alpha_pointer"], 0),
                               args["b"], a_.get(), args["a"], b_.get(),
                               scalar(args["beta_pointer"], 1),
                               args["c"] != nullptr ? args["c"] : args["d"], c_.get(), args["d"],
                               d_.get(), &algorithm, args.workspace, args.workspace_bytes, stream));
  }

 private:
  bool is_integer() const { return problem_.type_compute == WW_TYPE_I32; }

  template <typename Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(api().cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(Value)));
  }

  void set_pointers(const void* bias, const void* scale_a, const void* scale_b) const {
    if (problem_.bias_axis != 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    if (problem_.scale_mode_b != 0) set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale_b);
    if (problem_.scale_mode_a != 0) set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scale_a);
  }

  Owned<cublasLtMatrixLayout_t> describe_matrix(int64_t type, int64_t rows, int64_t columns,
                                                int64_t leading, int64_t stride) const {
    cublasLtMatrixLayout_t made = nullptr;
    check(api().cublasLtMatrixLayoutCreate(&made, data_type(type), rows, columns, leading));
    Owned<cublasLtMatrixLayout_t> owner(made, api().cublasLtMatrixLayoutDestroy);
    if (problem_.batch > 1) {
      const auto batch = static_cast<int32_t>(problem_.batch);
      check(api().cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                   sizeof batch));
      check(api().cublasLtMatrixLayoutSetAttribute(
          made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
    }
    return owner;
  }

  Owned<cublasLtHandle_t> handle_;
  GemmProblem problem_;
  Owned<cublasLtMatrixLayout_t> a_, b_, c_, d_;
  Owned<cublasLtMatmulDesc_t> operation_;
};

Arguments as_product(const Arguments& layer) {
  Arguments product{Problem(runtime::gemm_schema())};
  for (const auto& [theirs, ours] : {std::pair{"a", "x"},
                                     {"b", "w"},
                                     {"d", "y"},
                                     {"scale_a", "x_scales"},
                                     {"scale_b", "w_scales"}}) {
    product[theirs] = layer[ours];
  }
  product.workspace = layer.workspace;
  product.workspace_bytes = layer.workspace_bytes;
  return product;
}

class CublasLt : public Peer {
 public:
  CublasLt() {
    cublasLtHandle_t made = nullptr;
    check(api().cublasLtCreate(&made));
    handle_ = {made, api().cublasLtDestroy};
  }

  std::string name() const override {
    const size_t version = api().cublasLtGetVersion();
    return fmt::format("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  std::vector<Contender> contenders(const Problem& problem) override {
    if (problem.operation() == "linear") return for_layer(problem);
    const GemmProblem fields = problem.as<GemmProblem>().value();
    if (!has_counterpart(fields, problem.device_scalars)) return {};
    return listed(std::make_shared<Product>(handle_, fields, problem.device_scalars),
                  std::identity());
  }

 private:
  template <typename Translate>
  static std::vector<Contender> listed(const std::shared_ptr<const Product>& product,
                                       Translate translate) {
    std::vector<Contender> all;
    for (const cublasLtMatmulHeuristicResult_t& result : product->algorithms()) {
      if (result.state != CUBLAS_STATUS_SUCCESS) continue;
      all.push_back({{.variant = fmt::format("cublaslt_{}", all.size())},
                     result.workspaceSize,
                     [=, algorithm = result.algo](const Arguments& args, CUstream stream) {
                       product->launch(algorithm, translate(args), stream);
                     }});
    }
    return all;
  }

  // It has no gates and no 4-bit weights, so it makes the bare product of a layer's plain weights.
  std::vector<Contender> for_layer(const Problem& layer) {
    const auto text = [&](const char* field) { return std::to_string(layer[field]); };
    Settings settings = {{"m", text("m")},
                         {"n", text("weight_rows")},
                         {"k", text("k")},
                         {"op", "nt"},
                         {"data", data_names()[layer.data]}};
    if (dtype_of(layer) == "e4m3_block") return with_block_scales(layer, settings);
    settings["dtype"] = runtime::type_names[layer.type()];
    const Problem product = make_problem(runtime::gemm_schema(), settings);
    std::vector<Contender> all = contenders(product);
    for (Contender& contender : all) contender.restated = product;
    return all;
  }

  // It wants the rows of both tensors of scales to be multiples of 16 bytes.
  std::vector<Contender> with_block_scales(const Problem& layer, Settings settings) {
    const auto padded = [](int64_t count) { return std::to_string((count + 3) / 4 * 4); };
    for (const std::string& rows : {settings["m"], padded(layer["m"])}) {
      Settings of_layer = settings;
      of_layer["m"] = settings["m"] = rows;
      of_layer.insert({{"dtype", "e4m3_block"},
                       {"x_scales_stride_0", padded(layer["m"])},
                       {"w_scales_stride_0", padded(layer["k_blocks"])}});
      Settings of_product = settings;
      of_product.insert({{"dtype", "e4m3"}, {"type_d", "bf16"}});
      const auto product = std::make_shared<Product>(
          handle_, make_problem(runtime::gemm_schema(), of_product).as<GemmProblem>().value(),
          false);
      product->scale_by_blocks();
      std::vector<Contender> all = listed(product, as_product);
      for (Contender& contender : all) contender.restated = make_problem(*layer.schema, of_layer);
      if (!all.empty()) return all;
    }
    return {};
  }

  Owned<cublasLtHandle_t> handle_;
};

}  // namespace

std::unique_ptr<Peer> open_cublaslt() { return std::make_unique<CublasLt>(); }

}  // namespace warpwright::harness
