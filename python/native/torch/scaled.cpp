// Products of 8-bit floats, with a scale for each tensor, row or block.
#include "python/native/torch/product.hpp"

namespace warpwright::pytorch {
namespace {

// PyTorch's ScalingType.
enum Recipe : std::uint8_t { per_tensor = 0, per_row = 1, per_128 = 4, per_128_by_128 = 5 };
constexpr std::int64_t block = 128;

bool is_8_bit(const Tensor& tensor) {
  return tensor.type == WW_TYPE_E4M3 || tensor.type == WW_TYPE_E5M2;
}

struct Scaled {
  Tensor a, b, scale_a, scale_b, bias;
  ww_type type;
  bool fast_accumulation;

  // That of b. Rows of a have a scale for each 128 where b has one for each 128 x 128.
  Recipe recipe() const {
    const std::int64_t m = a.shape[0], k = a.shape[1], n = b.shape[1];
    if (scale_a.size() == 1 && scale_b.size() == 1 && scale_a.rank() <= 2 && scale_b.rank() <= 2) {
      return per_tensor;
    }
    if (scale_a.shape == Axes{m, 1} && scale_b.shape == Axes{1, n}) {
      require_valid(scale_a.is_contiguous() && scale_b.is_contiguous() && type == WW_TYPE_BF16);
      return per_row;
    }
    // At other sizes PyTorch's two operators pad the scales differently.
    require(m % 4 == 0 && n % block == 0 && k % (4 * block) == 0 &&
                scale_a.shape == Axes{m, k / block} && scale_a.transposed().is_contiguous() &&
                scale_b.shape == Axes{k / block, n / block} && scale_b.transposed().is_contiguous(),
            "we have no kernel for its scales");
    require_valid(!bias && !fast_accumulation);
    return per_128_by_128;
  }
};

void multiply_scaled(Call& call, const Scaled& s, const Tensor& out) {
  const Tensor &a = s.a, &b = s.b;
  require(is_8_bit(a) && is_8_bit(b), "we have no kernel for its type");
  require_valid(a.rank() == 2 && b.rank() == 2 && a.shape[1] == b.shape[0] &&
                (a.type == WW_TYPE_E4M3 || b.type == WW_TYPE_E4M3));
  const std::int64_t m = a.shape[0], k = a.shape[1], n = b.shape[1];
  require_valid(k % 16 == 0 && n % 16 == 0 && a.has_aligned_rows() && a.strides[0] >= k &&
                b.transposed().has_aligned_rows());
  require(Tensor{.type = s.type}.is_float(), "we have no kernel for its result's type");
  require_valid(!s.bias || (s.bias.is_16_bit() && s.bias.is_contiguous()));

  const Recipe recipe = s.recipe();
  const Tensor d = out ? out : call.empty({m, n}, s.type);
  require_valid(d.shape == Axes{m, n} && d.type == s.type && d.is_contiguous());
  if (recipe == per_128_by_128) {
    call.run("linear", {{"m", m}, {"n", n}, {"k", k}, {"type", d.type}, {"weights", 1}},
             {{"x", a},
              {"x_scales", s.scale_a.transposed()},
              {"w", b.transposed()},
              {"w_scales", s.scale_b.transposed()},
              {"y", d}});
  } else {
    multiply(call, {.a = a,
                    .b = b,
                    .d = d,
                    .bias = s.bias,
                    .scale_a = s.scale_a.viewed({s.scale_a.size()}),
                    .scale_b = s.scale_b.viewed({s.scale_b.size()}),
                    .fast_accumulation = s.fast_accumulation});
  }
  call.give(d);
}

ww_type type_at(const Call& call, std::ptrdiff_t place) {
  return call.is_none(place) ? WW_TYPE_DEFAULT : type_of(call.integer(place));
}

template <bool has_out>
void scaled_mm(Call& call) {
  require(call.is_none(5), "its result has a scale");
  multiply_scaled(call,
                  {call.tensor(0), call.tensor(1), call.tensor(2), call.tensor(3),
                   call.optional_tensor(4), type_at(call, 6), call.flag(7)},
                  has_out ? call.tensor(8) : Tensor{});
}

// This one names its recipes.
void scaled_mm_v2(Call& call) {
  const Scaled scaled{call.tensor(0),          call.tensor(1),   call.tensor(2), call.tensor(5),
                      call.optional_tensor(8), type_at(call, 9), call.flag(11)};
  const Recipe recipe = scaled.recipe();
  const auto is_plain = [&](int place) {
    return std::ranges::all_of(call.integers(place), [](auto swizzle) { return swizzle == 0; });
  };
  require(call.integer(3) == (recipe == per_128_by_128 ? per_128 : recipe) &&
              call.integer(6) == recipe && is_plain(4) && is_plain(7),
          "we have no kernel for its scales");
  require(call.integers(10).size() == 0, "it names the axes to contract");
  multiply_scaled(call, scaled, {});
}

const Served served[] = {
    {"aten::_scaled_mm", scaled_mm<false>},
    {"aten::_scaled_mm.out", scaled_mm<true>},
    {"aten::_scaled_mm_v2", scaled_mm_v2},
};

}  // namespace
}  // namespace warpwright::pytorch
