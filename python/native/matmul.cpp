// matmul(), from arrays of any rank to products of the C API. It is all in C++ for the host's time.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>

#include "python/native/call.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;

enum Role : std::uint8_t { a, b, c, d, role_count };
using RoleNames = std::array<const char*, role_count>;
constexpr RoleNames matmul_names = {"a", "b", "c", "out"};
constexpr RoleNames linear_names = {"x", "weight", "residual", "out"};

constexpr int all_bits = -1;  // For stochastic rounding to keep.

struct Matrix {
  std::int64_t rows = 1, columns = 1, row_stride = 0, column_stride = 0;

  Matrix transposed() const { return {columns, rows, column_stride, row_stride}; }
  bool is_row_major() const {
    return rows * columns == 0 ||
           ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns));
  }
  std::int64_t leading() const { return rows == 1 || rows * columns == 0 ? 0 : row_stride; }

  // Without the rows or columns that a stride of 0 repeats.
  Matrix distinct() const {
    return {row_stride == 0 ? std::min<std::int64_t>(rows, 1) : rows,
            column_stride == 0 ? std::min<std::int64_t>(columns, 1) : columns, row_stride,
            column_stride};
  }
  ww_broadcast broadcast() const {
    const Matrix stored = distinct();
    if (stored.columns < columns)
      return stored.rows > 1 ? WW_BROADCAST_PER_ROW : WW_BROADCAST_SCALAR;
    return stored.rows < rows ? WW_BROADCAST_PER_COLUMN : WW_BROADCAST_NONE;
  }
};

struct BatchAxis {
  std::int64_t extent = 1;
  std::array<std::int64_t, role_count> strides{};
};

// An operand is batch axes and then a matrix, of which a vector lacks the rows or the columns.
class Product {
 public:
  Product(const RoleNames& names, const View& left, const View& right, bool transpose_b,
          bool sum_batch)
      : names_(names), sum_batch_(sum_batch) {
    for (const auto& [name, view] : {std::pair{"a", &left}, {"b", &right}}) {
      if (view->shape.empty()) wrong_value(name, " has the shape (), but it needs an axis");
    }
    has_rows_ = left.shape.size() > 1;
    has_columns_ = right.shape.size() > 1;
    batch_.resize(std::max({left.shape.size(), right.shape.size(), std::size_t{2}}) - 2);
    const bool broadcasts = add(a, left, has_rows_, true) && add(b, right, true, has_columns_);
    if (transpose_b) matrices_[b] = matrices_[b].transposed();
    if (!broadcasts || matrices_[a].columns != matrices_[b].rows) {
      wrong_value("a has the shape ", to_text(left.shape), " and b has ", to_text(right.shape),
                  broadcasts ? ", but a's columns must be as many as b's rows"
                             : ", but their batch axes must broadcast");
    }
    for (const BatchAxis& axis : batch_) {
      if (!sum_batch) shape_.push_back(axis.extent);
    }
    if (has_rows_) shape_.push_back(m());
    if (has_columns_) shape_.push_back(n());
  }

  std::int64_t m() const { return matrices_[a].rows; }
  std::int64_t n() const { return matrices_[b].columns; }
  const Extents& shape() const { return shape_; }

  // A c broadcasts.
  void add_result(Role role, const View& view) {
    const std::size_t rank = view.shape.size();
    bool fits = rank == shape_.size() || (role == c && rank < shape_.size());
    for (std::size_t back = 1; fits && back <= rank; ++back) {
      const std::int64_t extent = view.shape[rank - back];
      fits = extent == shape_[shape_.size() - back] || (extent == 1 && role == c);
    }
    if (!fits) {
      wrong_value(names_[role], " has the shape ", to_text(view.shape), ", but the product has ",
                  to_text(shape_));
    }
    add(role, view, has_rows_ && rank > std::size_t{has_columns_}, has_columns_ && rank > 0);
    Matrix& matrix = matrices_[role];
    if (matrix.rows != m()) matrix.rows = m(), matrix.row_stride = 0;
    if (matrix.columns != n()) matrix.columns = n(), matrix.column_stride = 0;
  }

  // Completes `desc`, whose bias and scales are as the caller sees them.
  void lay_out(ww_gemm_desc& desc, ww_gemm_args& args) {
    merge_batch_axes();
    if (!sum_batch_ && desc.bias_axis != WW_BIAS_PER_ROW && desc.scale_mode_a != WW_SCALE_PER_ROW) {
      fold_batch_into_rows();
    }
    for (const Role role : {a, b, d}) require_matrix(role);
    const bool by_rows = matrices_[d].is_row_major();
    if (views_[c] != nullptr &&
        !(by_rows ? matrices_[c] : matrices_[c].transposed()).distinct().is_row_major()) {
      wrong_value(names_[c], " has the strides ", to_text(views_[c]->strides),
                  ", but like out it must have ", "contiguous ", by_rows ? "rows" : "columns",
                  " that do not overlap");
    }
    if (!by_rows) transpose(desc, args);

    desc.m = m();
    desc.n = n();
    desc.k = matrices_[a].columns;
    desc.transpose_a = !matrices_[a].is_row_major();
    desc.transpose_b = !matrices_[b].is_row_major();
    desc.lda = (desc.transpose_a ? matrices_[a].transposed() : matrices_[a]).leading();
    desc.ldb = (desc.transpose_b ? matrices_[b].transposed() : matrices_[b]).leading();
    desc.ldc = matrices_[c].distinct().leading();
    desc.broadcast_c = matrices_[c].broadcast();
    desc.ldd = matrices_[d].leading();
    desc.type_a = views_[a]->type;
    desc.type_b = views_[b]->type;
    desc.type_c = views_[c] != nullptr ? views_[c]->type : WW_TYPE_DEFAULT;
    desc.type_d = views_[d]->type;
    take_batch_axis(desc);
  }

  // The plan that ww_gemm() would choose for the first call.
  ww_status plan(ww_handle* library, ww_gemm_desc desc, const ww_gemm_args& args,
                 const ww_plan_options* options, ww_plan** made) const {
    const bool reads_c = args.beta != 0 || args.beta_pointer != nullptr;
    desc.align_a = alignment_of(views_[a]->data());
    desc.align_b = alignment_of(views_[b]->data());
    desc.align_c = reads_c ? alignment_of(views_[c]->data()) : 0;
    desc.align_d = alignment_of(views_[d]->data());
    desc.align_bias = alignment_of(args.bias);
    return ww_gemm_plan(library, &desc, options, made);
  }

  // One call for each index of the batch axes that no single stride could describe.
  ww_status run(ww_handle* library, const ww_gemm_desc& desc, ww_gemm_args args,
                CUstream stream) const {
    std::int64_t calls = 1;
    for (const BatchAxis& axis : batch_) calls *= axis.extent;
    for (std::int64_t call = 0; call < calls; ++call) {
      args.a = address(a, call);
      args.b = address(b, call);
      args.c = views_[c] != nullptr ? address(c, call) : nullptr;
      args.d = address(d, call);
      if (const ww_status status = ww_gemm(library, &desc, &args, stream)) return status;
      args.random_seed += 0x9e3779b97f4a7c15;  // The next offsets are the caller's.
    }
    return WW_SUCCESS;
  }

 private:
  bool add(Role role, const View& view, bool has_rows, bool has_columns) {
    views_[role] = &view;
    Matrix& matrix = matrices_[role];
    std::size_t axis = view.shape.size();
    if (has_columns) matrix.columns = view.shape[--axis], matrix.column_stride = view.strides[axis];
    if (has_rows) matrix.rows = view.shape[--axis], matrix.row_stride = view.strides[axis];
    for (auto shared = batch_.rbegin(); axis-- > 0; ++shared) {
      if (view.shape[axis] == 1) continue;
      if (shared->extent != 1 && shared->extent != view.shape[axis]) return false;
      shared->extent = view.shape[axis];
      shared->strides[role] = view.strides[axis];
    }
    return true;
  }

  void require_matrix(Role role) const {
    if (matrices_[role].is_row_major() || matrices_[role].transposed().is_row_major()) return;
    wrong_value(names_[role], " has the strides ", to_text(views_[role]->strides),
                " for the shape ", to_text(views_[role]->shape),
                ", but its rows or its columns must be contiguous, ascending and apart");
  }

  void merge_batch_axes() {
    std::erase_if(batch_, [](const BatchAxis& axis) { return axis.extent == 1; });
    for (std::size_t inner = batch_.size(); inner-- > 1;) {
      BatchAxis& outer = batch_[inner - 1];
      const BatchAxis& next = batch_[inner];
      const auto continues = [&](std::int64_t far, std::int64_t near) {
        return far == near * next.extent;
      };
      if (!std::ranges::equal(outer.strides, next.strides, continues)) continue;
      outer = {outer.extent * next.extent, next.strides};
      batch_.erase(batch_.begin() + inner);
    }
  }

  // A batch that shares b is one tall product.
  void fold_batch_into_rows() {
    if (batch_.empty() || batch_.back().strides[b] != 0) return;
    std::array folded = matrices_;
    for (const Role role : {a, c, d}) {
      if (views_[role] == nullptr) continue;
      Matrix& matrix = folded[role];
      const std::int64_t stride = batch_.back().strides[role];
      if (matrix.rows == 1) matrix.row_stride = stride;
      if (stride != matrix.rows * matrix.row_stride) return;
      matrix.rows *= batch_.back().extent;
      if (!(role == c ? matrix.distinct() : matrix).is_row_major()) return;
    }
    matrices_ = folded;
    batch_.pop_back();
  }

  // A result that is stored by columns is B'A', stored by rows.
  void transpose(ww_gemm_desc& desc, ww_gemm_args& args) {
    for (Matrix& matrix : matrices_) matrix = matrix.transposed();
    for (BatchAxis& axis : batch_) std::swap(axis.strides[a], axis.strides[b]);
    std::swap(matrices_[a], matrices_[b]);
    std::swap(views_[a], views_[b]);
    std::swap(desc.scale_mode_a, desc.scale_mode_b);
    std::swap(args.scale_a, args.scale_b);
    if (desc.bias_axis != WW_BIAS_NONE) {
      desc.bias_axis = desc.bias_axis == WW_BIAS_PER_ROW ? WW_BIAS_PER_COLUMN : WW_BIAS_PER_ROW;
    }
  }

  void take_batch_axis(ww_gemm_desc& desc) {
    const auto usable_extent = [](const BatchAxis& axis) {
      return std::ranges::min(axis.strides) < 0 ? -1 : axis.extent;
    };
    BatchAxis taken;
    const auto longest = std::ranges::max_element(batch_, {}, usable_extent);
    if (longest != batch_.end() && usable_extent(*longest) >= 0) {
      taken = *longest;
      batch_.erase(longest);
    }
    if (sum_batch_ && !batch_.empty()) {
      wrong_value("a has the strides ", to_text(views_[a]->strides), " and b has ",
                  to_text(views_[b]->strides),
                  ", but sum_batch needs one ascending stride to cover each batch");
    }
    desc.sum_batch = sum_batch_;
    desc.batch = taken.extent;
    desc.stride_a = taken.strides[a];
    desc.stride_b = taken.strides[b];
    desc.stride_c = taken.strides[c];
    desc.stride_d = taken.strides[d];
  }

  void* address(Role role, std::int64_t call) const {
    std::int64_t offset = 0;
    for (const BatchAxis& axis : batch_) {
      offset += call % axis.extent * axis.strides[role];
      call /= axis.extent;
    }
    return reinterpret_cast<void*>(views_[role]->address +
                                   offset * element_bytes(views_[role]->type));
  }

  RoleNames names_;
  bool sum_batch_;
  bool has_rows_, has_columns_;
  std::array<const View*, role_count> views_{};
  std::array<Matrix, role_count> matrices_;
  std::vector<BatchAxis> batch_;
  Extents shape_;
};

bool is_float8(ww_type type) { return type == WW_TYPE_E4M3 || type == WW_TYPE_E5M2; }

void require_product_type(const char* name, ww_type type) {
  if (type <= WW_TYPE_I32) return;
  wrong_type(name, " has the type ", dtype_name(type), ", but a product takes only float32, ",
             "float16, bfloat16, 8-bit floats, int8 and int32");
}

ww_type result_type(const RoleNames& names, const View& left, const View& right) {
  require_product_type(names[a], left.type);
  if (left.type != right.type && !(is_float8(left.type) && is_float8(right.type))) {
    wrong_type(names[b], " has the type ", dtype_name(right.type), ", but ", names[a], " has ",
               dtype_name(left.type));
  }
  return is_float8(left.type) ? WW_TYPE_BF16 : left.type == WW_TYPE_I8 ? WW_TYPE_I32 : left.type;
}

// Whether the view is `count` values in a row. Its other axes must be 1.
bool is_vector(const char* name, const View& view, std::int64_t count, std::size_t from_end) {
  const std::size_t rank = view.shape.size();
  if (rank < from_end || view.size() != count || view.shape[rank - from_end] != count) return false;
  if (count > 1 && view.strides[rank - from_end] != 1) {
    wrong_value(name, " has the strides ", to_text(view.strides), ", but it must be contiguous");
  }
  return true;
}

ww_bias_axis bias_axis(const View& bias, const Product& product) {
  require_product_type("bias", bias.type);
  if (is_vector("bias", bias, product.n(), 1)) return WW_BIAS_PER_COLUMN;
  if (is_vector("bias", bias, product.m(), 2)) return WW_BIAS_PER_ROW;
  wrong_value("bias has the shape ", to_text(bias.shape), ", but it must be (", product.n(),
              ",) or (", product.m(), ", 1)");
}

std::int32_t scale_mode(Call& call, const char* name, nb::handle given, std::int64_t count,
                        const float*& pointer) {
  const View* scale = call.optional_input(name, given);
  if (scale == nullptr) return WW_SCALE_NONE;
  if (scale->type != WW_TYPE_F32) {
    wrong_type(name, " has the type ", dtype_name(scale->type), ", but it must be float32");
  }
  pointer = static_cast<const float*>(scale->data());
  if (scale->size() == 1) return WW_SCALE_PER_TENSOR;
  if (is_vector(name, *scale, count, 1) || is_vector(name, *scale, count, 2)) {
    return WW_SCALE_PER_ROW;
  }
  wrong_value(name, " has the shape ", to_text(scale->shape), ", but it must be 1 or ", count,
              " values");
}

nb::object matmul(nb::handle given_a, nb::handle given_b, nb::handle given_c, nb::handle given_bias,
                  nb::object out, nb::handle given_alpha, nb::handle given_beta, nb::handle scale_a,
                  nb::handle scale_b, nb::handle activation, nb::handle precision,
                  std::optional<std::string_view> dtype, nb::handle stream, bool transpose_b,
                  bool c_after_activation, bool sum_batch, bool batch_invariant,
                  bool fast_accumulation, int rounding_bits, nb::handle random_seed,
                  nb::handle random_offset) {
  Call call(stream);
  const RoleNames& names = transpose_b ? linear_names : matmul_names;
  const View& left = call.input(names[a], given_a);
  const View& right = call.input(names[b], given_b);
  if (transpose_b &&
      (right.shape.size() != 2 || left.shape.empty() || left.shape.back() != right.shape[1])) {
    wrong_value("x has the shape ", to_text(left.shape), " and weight has ", to_text(right.shape),
                ", but they must be (..., inputs) and (outputs, inputs)");
  }
  const ww_type usual_type = result_type(names, left, right);
  Product product(names, left, right, transpose_b, sum_batch);

  ww_gemm_desc desc{.size = sizeof desc};
  ww_gemm_args args{.size = sizeof args};
  desc.type_compute = precision_named(precision, left.type);
  desc.activation = activation_named(activation);
  desc.c_after_activation = c_after_activation;
  desc.batch_invariant = batch_invariant;
  desc.fast_accumulation = fast_accumulation;
  desc.scale_mode_a = scale_mode(call, "scale_a", scale_a, product.m(), args.scale_a);
  desc.scale_mode_b = scale_mode(call, "scale_b", scale_b, product.n(), args.scale_b);
  const View* bias = call.optional_input("bias", given_bias);
  if (bias != nullptr) {
    desc.bias_axis = bias_axis(*bias, product);
    desc.type_bias = bias->type;
    args.bias = bias->data();
  }
  set_factor(call, "alpha", given_alpha, args.alpha, args.alpha_pointer);
  const View* addend = call.optional_input(names[c], given_c);
  if (addend != nullptr) {
    require_product_type(names[c], addend->type);
    product.add_result(c, *addend);
    set_factor(call, "beta", given_beta, args.beta, args.beta_pointer);
  }

  if (rounding_bits != 0) {
    desc.rounding = WW_ROUND_STOCHASTIC;
    desc.mantissa_bits = rounding_bits == all_bits ? 0 : rounding_bits;
    set_random(call, random_seed, random_offset, args.random_seed, args.random_offset,
               args.random_offset_pointer);
  }

  const bool allocates = out.is_none();
  const ww_type type = dtype ? type_named(*dtype, "dtype") : usual_type;
  if (allocates) out = call.allocate(product.shape(), dtype_name(type));
  const View& result = call.output("out", out);
  require_product_type("out", result.type);
  if (dtype && result.type != type) {
    wrong_type("out has the type ", dtype_name(result.type), ", but dtype is ", *dtype);
  }
  product.add_result(d, result);
  call.require_apart(result, addend);

  product.lay_out(desc, args);
  // With an alpha of 0 the runtime drops the sum, and so plans another problem.
  if (result.size() != 0 && (args.alpha != 0 || args.alpha_pointer != nullptr)) {
    const auto plan = [&](ww_handle* library, const ww_plan_options* options, ww_plan** made) {
      return product.plan(library, desc, args, options, made);
    };
    args.workspace = call.workspace(plan, args.workspace_bytes);
  }
  call.run(
      [&](ww_handle* library, CUstream queue) { return product.run(library, desc, args, queue); });
  return allocates ? call.deliver(out) : out;
}

}  // namespace

void bind_matmul(nb::module_& module) {
  module.def("matmul", matmul, "a"_a.none(), "b"_a.none(), "c"_a.none(), "bias"_a.none(),
             "out"_a.none(), "alpha"_a.none(), "beta"_a.none(), "scale_a"_a.none(),
             "scale_b"_a.none(), "activation"_a.none(), "precision"_a.none(), "dtype"_a.none(),
             "stream"_a.none(), "transpose_b"_a, "c_after_activation"_a, "sum_batch"_a,
             "batch_invariant"_a, "fast_accumulation"_a, "rounding_bits"_a, "random_seed"_a.none(),
             "random_offset"_a.none());
}

}  // namespace warpwright::python
