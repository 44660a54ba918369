// The problems of gemm.
#include <set>

#include "harness/verify/edge_cases.hpp"

namespace warpwright::harness {
namespace {

Size shape(int64_t m, int64_t n, int64_t k) {
  return {{"m", std::max<int64_t>(m, 1)}, {"n", std::max<int64_t>(n, 1)}, {"k", k}};
}

class ProductSpace : public Space {
 public:
  ProductSpace(const Schema& schema, const Words& dtypes, bool keep_small)
      : Space(schema, dtypes, keep_small), of_each_dtype_(signatures) {
    vary("type_b");
    std::erase_if(signatures, [](const Draft& draft) {
      const int64_t a = draft.get("type_a"), b = draft.get("type_b");
      return a != b && !(is_8_bit_float(a) && is_8_bit_float(b));
    });
    for (const char* field : {"type_d", "transpose_a", "transpose_b"}) vary(field);
    for (const char* settings : {"fast_accumulation=1", "lda=odd,ldb=odd,ldd=odd",
                                 "batch_invariant=1", "scale_mode_a=per_row,scale_mode_b=per_row",
                                 "batch=2,sum_batch=1", "activation=gelu", "rounding=stochastic"}) {
      insisted.push_back(parse_settings(settings));
    }

    const std::string with_c = "beta=-0.5,c=separate", with_bias = "bias_axis=per_column";
    add_feature(0.4, {"alpha=-1.5", "alpha=2", "alpha=0.3"});
    add_feature(0.5, {with_c, "beta=1,c=in_place", "c=separate", "c=in_place"});
    add_feature(0.12, {"broadcast_c=per_column," + with_c, "broadcast_c=per_row," + with_c,
                       "broadcast_c=scalar," + with_c});
    add_feature(0.02, {"alpha=0", "alpha=0,device_scalars=1," + with_c});
    add_feature(0.15, {"device_scalars=1", "alpha=2,device_scalars=1," + with_c});
    add_feature(0.4, {with_bias, "bias_axis=per_row"});
    add_feature(0.3,
                {"activation=relu", "activation=gelu", "activation=silu", "activation=gelu_exact"});
    add_feature(0.08, {"activation=relu,c_after_activation=1," + with_c});
    add_feature(
        0.4, {"scale_mode_a=per_tensor,scale_mode_b=per_tensor",
              "scale_mode_a=per_row,scale_mode_b=per_row", "scale_mode_a=per_row,scale_mode_b=none",
              "scale_mode_a=per_tensor,scale_mode_b=per_row"});
    add_feature(0.2, {"type_bias=f32," + with_bias, "type_bias=f16," + with_bias,
                      "type_bias=bf16," + with_bias, "type_c=f32," + with_c, "type_c=f16," + with_c,
                      "type_c=bf16," + with_c});
    add_feature(0.12, {"batch=3", "batch=3,sum_batch=1"});
    add_feature(0.08, {"batch_invariant=1"});
    add_feature(0.2, {"fast_accumulation=1"});
    add_feature(0.4, {"mantissa_bits=6"});
    Settings needs = {{"c", with_c}, {"bias", with_bias}};
    for (const char* stride : {"stride_a", "stride_b", "stride_c", "stride_d"})
      needs[stride] = "batch=2";
    add_layout_features(needs);
  }

  // General, skinny, tiny, or large only.
  std::vector<Settings> probes(const Variant& /*variant*/) const override {
    std::vector<Settings> all;
    for (const Size& size : {shape(256, 256, 256), shape(8, 256, 256), shape(256, 8, 256),
                             shape(1, 1, 16), shape(3072, 3072, 3072)}) {
      all.push_back(settings_of(size));
    }
    return all;
  }

  Size ragged(const Variant& variant, bool is_even) const override {
    const auto [m, n, k] = tile_of(variant);
    return is_even ? shape(m + 8, n + 16, 2 * k + 16) : shape(m + 5, n + 3, 2 * k + 3);
  }

  void add_cases(CaseBuilder& builder) const override {
    const auto [m, n, step] = tile_of(builder.variant);
    std::vector<int64_t> depths = {1, 2, 3, step / 2, step - 1, step, step + 1};
    // Pipelines of up to eight stages fill, wrap and drain differently at each of these.
    for (int64_t steps = 2; steps <= 9; ++steps) depths.push_back(steps * step - steps % 3);
    depths.insert(depths.end(), {2 * step, 4 * step + 1, 17 * step + 1});
    size_t turn = 0;
    for (const int64_t rows : std::set<int64_t>{1, m / 2 + 1, m - 1, m, m + 1, 2 * m}) {
      for (const int64_t columns : std::set<int64_t>{1, n / 2 + 1, n - 1, n, n + 1, 2 * n + 8}) {
        builder.add_mixed(shape(rows, columns, depths[turn++ % 11]));
      }
    }
    for (const int64_t k : depths) builder.add_mixed(shape(m - 1, n + 1, k));
    for (const double boost : {0.0, 2.0, 2.0}) builder.add_mixed(shape(m + 1, n - 1, 0), boost);
    builder.add_mixed(shape(3 * m + 1, 4 * n + 1, step + 2));  // Odd counts leave clusters short.

    // Long sums reach the splits of k; more tiles than SMs reach persistent loops and last waves.
    builder.add_large(shape(m - 3, n + 1, 33 * step + 5));
    builder.add_large(shape(m, n - 8, std::max<int64_t>(64 * step, 1024)));
    add_waves(builder, 1.1, 4 * step + 1);
    if (keep_small) return;
    builder.add_large(shape(2 * m + 1, n + 7, 257 * step - 1));
    builder.add_large(shape(m + 8, 2 * n, 16384));
    // The reference is slow on the longest sum, so it is only for variants with knobs left to
    // reach.
    const Size longest = shape(m - 1, n - 1, 1025 * step);
    if (builder.count_candidates(longest) >
        builder.count_candidates(shape(m - 1, n - 1, 257 * step))) {
      builder.add_large(longest);
    }
    for (const double waves : {0.4, 1.1, 1.6, 2.2, 4.3, 8.4}) {
      add_waves(builder, waves, 40 * step + 3);
      add_waves(builder, waves, waves < 2 ? 4096 : step);
    }
  }

  Draft draw(Dice& dice) const override {
    Draft draft = dice.one_of(of_each_dtype_);
    Settings settings = {{"op", dice.one_of(std::array{"nn", "nt", "tn", "tt"})}};
    for (const char* name : {"m", "n", "k"})
      settings[name] = std::to_string(dice.extent(keep_small ? 160 : 4096));
    if (dice.chance(0.25)) settings["type_d"] = "f32";
    if (is_8_bit_float(draft.get("type_a")))
      settings["type_b"] = dice.chance(0.5) ? "e4m3" : "e5m2";
    if (dice.chance(0.04)) settings["rounding"] = "stochastic";
    return draft.with(settings);
  }

  // Its sizes follow from the tile, and are all needed.
  double cost(const Problem& /*problem*/) const override { return 0; }

 private:
  void add_waves(CaseBuilder& builder, double waves, int64_t k) const {
    const auto [m, n, step] = tile_of(builder.variant);
    const auto tiles = static_cast<int64_t>(std::ceil(waves * builder.sm_count));
    if (keep_small && tiles > 16) return;
    // A skinny variant accepts only one tile in one direction, so the other must hold them all.
    for (const int64_t down : {int64_t{std::llround(std::sqrt(tiles))}, int64_t{1}, tiles}) {
      const Size size = shape(down * m - 3, (tiles + down - 1) / down * n - 1, k);
      const Draft draft = builder.peek(size);
      if (draft.get("m") >= size.at("m") && draft.get("n") >= size.at("n"))
        return builder.add_large(size);
    }
  }

  std::vector<Draft> of_each_dtype_;
};

}  // namespace

std::unique_ptr<Space> make_product_space(const Schema& schema, const Words& dtypes,
                                          bool keep_small) {
  return std::make_unique<ProductSpace>(schema, dtypes, keep_small);
}

}  // namespace warpwright::harness
