// mm, bmm, addmm and baddbmm, in their plain, out= and in-place forms.
#include "python/native/torch/product.hpp"

namespace warpwright::pytorch {
namespace {

// A batch of matrices as the runtime has it.
struct Factor {
  Factor(Call& call, const Tensor& given) : batch(given.widened(3)), stored(batch) {
    is_transposed = !batch.has_rows() && batch.transposed().has_rows();
    if (is_transposed) {
      stored = batch.transposed();
    } else if (!batch.has_rows()) {
      stored = batch = call.contiguous(given).widened(3);
    }
  }

  std::int64_t leading() const { return stored.shape[1] > 1 ? stored.strides[1] : stored.shape[2]; }

  Tensor batch, stored;
  bool is_transposed;
};

ww_scale_mode mode_of(const Tensor& scale) {
  return !scale ? WW_SCALE_NONE : scale.size() == 1 ? WW_SCALE_PER_TENSOR : WW_SCALE_PER_ROW;
}

enum Form : std::uint8_t { functional, into_out, in_place };

// Reads the two factors from `place` on, and finds the result.
Product product_at(Call& call, std::ptrdiff_t place, std::size_t rank, Form form) {
  Product product{.a = call.tensor(place), .b = call.tensor(place + 1)};
  const Tensor &a = product.a, &b = product.b;
  require(a.is_float(), "we have no kernel for its type");
  require_valid(a.rank() == rank && b.rank() == rank && a.type == b.type &&
                a.shape[-1] == b.shape[-2] && (rank == 2 || a.shape[0] == b.shape[0]));
  Axes shape = a.shape;
  shape[-1] = b.shape[-1];
  if (form == functional) {
    product.d = call.empty(shape, a.type);
    return product;
  }
  product.d = call.tensor(form == into_out ? -1 : 0);
  require_valid(product.d.shape == shape && product.d.type == a.type);
  require(product.d.has_rows(), "the result is not stored by rows");
  return product;
}

// Makes the first argument the product's bias or its c, whichever it can be.
void add_first_argument(Call& call, Product& product, Form form) {
  const Tensor given = call.tensor(0), d = product.d.widened(3);
  require_valid(given.type == d.type && given.rank() <= product.d.rank());
  Tensor addend = given.widened(3);
  for (int axis = 0; axis < 3; ++axis) {
    require_valid(addend.shape[axis] == 1 || addend.shape[axis] == d.shape[axis]);
    if (addend.shape[axis] == 1) addend.strides[axis] = 0;
  }
  addend.shape = d.shape;
  product.beta = call.real(3);
  product.alpha = call.real(4);
  require(static_cast<float>(product.alpha) != 0, "alpha is 0");
  if (product.beta == 0) return;

  const bool may_be_bias = product.beta == 1 && form != in_place;
  if (may_be_bias && addend.has_strides({0, 0, 1})) {
    product.bias = addend.viewed({d.shape[2]});
  } else if (may_be_bias && addend.has_strides({0, 1, 0})) {
    product.bias = addend.viewed({d.shape[1]});
    product.bias_axis = WW_BIAS_PER_ROW;
  } else if (addend.has_rows()) {
    product.c = addend;
  } else {
    // PyTorch's kernel refuses such an addend if it overlaps `out`, which our copy would hide.
    require(form == functional || given.size() < d.size(), "its addend is not stored by rows");
    // The result may not be touched before it is certain that we serve the call.
    product.c = form == functional ? product.d : call.empty(product.d.shape, d.type);
    call.copy(product.c, given);
  }
}

template <std::size_t rank, Form form>
void mm(Call& call) {
  const Product product = product_at(call, 0, rank, form);
  multiply(call, product);
  call.give(product.d);
}

template <std::size_t rank, Form form>
void addmm(Call& call) {
  Product product = product_at(call, 1, rank, form);
  add_first_argument(call, product, form);
  multiply(call, product);
  call.give(product.d);
}

// The fast path of nn.TransformerEncoderLayer calls it. Its GELU is exact only on the CPU.
void addmm_activation(Call& call) {
  Product product = product_at(call, 1, 2, functional);
  add_first_argument(call, product, functional);
  const ww_activation gelu = call.is_emulated() ? WW_ACTIVATION_GELU_EXACT : WW_ACTIVATION_GELU;
  product.activation = call.flag(5) ? gelu : WW_ACTIVATION_RELU;
  multiply(call, product);
  call.give(product.d);
}

const Served served[] = {
    {"aten::mm", mm<2, functional>},
    {"aten::mm.out", mm<2, into_out>},
    {"aten::bmm", mm<3, functional>},
    {"aten::bmm.out", mm<3, into_out>},
    {"aten::addmm", addmm<2, functional>},
    {"aten::addmm.out", addmm<2, into_out>},
    {"aten::addmm_", addmm<2, in_place>},
    {"aten::baddbmm", addmm<3, functional>},
    {"aten::baddbmm.out", addmm<3, into_out>},
    {"aten::baddbmm_", addmm<3, in_place>},
    {"aten::_addmm_activation", addmm_activation},
};

}  // namespace

void multiply(Call& call, const Product& p) {
  const Factor a(call, p.a), b(call, p.b);
  const Tensor d = p.d.widened(3);
  const std::int64_t batch = d.shape[0], m = d.shape[1], n = d.shape[2], k = a.batch.shape[2];

  call.slower_with("gemm_portable");

  const bool uses_tf32 = p.a.type == WW_TYPE_F32 && call.settings().tf32_in_products;
  call.run("gemm",
           {{"m", m},
            {"n", n},
            {"k", k},
            {"batch", batch},
            {"lda", a.leading()},
            {"ldb", b.leading()},
            {"transpose_a", a.is_transposed},
            {"transpose_b", b.is_transposed},
            {"type_a", p.a.type},
            {"type_b", p.b.type},
            {"type_d", d.type},
            {"type_compute", uses_tf32 ? WW_TYPE_TF32 : WW_TYPE_F32},
            {"bias_axis", p.bias ? p.bias_axis : WW_BIAS_NONE},
            {"activation", p.activation},
            {"c_after_activation", p.c_after_activation},
            {"scale_mode_a", mode_of(p.scale_a)},
            {"scale_mode_b", mode_of(p.scale_b)},
            {"fast_accumulation", p.fast_accumulation}},
           {{"a", a.batch},
            {"b", b.batch},
            {"c", p.c.widened(3)},
            {"d", d},
            {"bias", p.bias},
            {"scale_a", p.scale_a},
            {"scale_b", p.scale_b}},
           {{"alpha", p.alpha}, {"beta", p.c ? p.beta : 0}});
}

}  // namespace warpwright::pytorch
