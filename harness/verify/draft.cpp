#include "harness/verify/draft.hpp"

#include <algorithm>

#include "harness/numbers.hpp"

namespace warpwright::harness {
namespace {

int64_t spaced(int64_t length, int type, Spacing spacing) {
  const int64_t unit = 16 / size_of(type);
  const int64_t aligned = std::max<int64_t>((length + unit - 1) / unit, 1) * unit;
  switch (spacing) {
    case Spacing::aligned:
      return aligned;
    case Spacing::roomy:
      return aligned + 3 * unit;
    case Spacing::odd:
      return (length + 1) | 1;
    case Spacing::half_aligned:
      return aligned + unit / 2;
    case Spacing::word_aligned:
      return aligned + unit / 4;
    default:
      return std::max<int64_t>(length, 1);
  }
}

void place(const Layout& layout, int64_t count, const Draft::Storage& storage, int64_t& leading,
           int64_t& stride, int32_t& alignment) {
  leading = spaced(layout.columns, layout.type, storage.rows);
  const bool has_stride = count > 1 && !storage.is_shared;
  stride = has_stride ? spaced(layout.rows * leading, layout.type, storage.matrices) : 0;
  alignment = std::max(storage.alignment, size_of(layout.type));
}

template <typename Value, typename Owner>
Change set(Value Owner::*member, std::type_identity_t<Value> value) {
  return [=](Draft& draft) { draft.*member = value; };
}

Change all_of(const std::vector<Change>& changes) {
  return [=](Draft& draft) {
    for (const Change& change : changes) change(draft);
  };
}

using StorageOf = Draft::Storage Draft::*;

template <typename Value>
Change set(StorageOf operand, Value Draft::Storage::*member, Value value) {
  return [=](Draft& draft) { (draft.*operand).*member = value; };
}

// Some aspects matter only with another: C's layout with a beta, a stride with a batch.
void with_c(Draft& draft) {
  if (draft.beta == 0) draft.beta = -0.5F;
  draft.c = c_separate;
}
void with_bias(Draft& draft) {
  if (draft.bias_axis == WW_BIAS_NONE) draft.bias_axis = WW_BIAS_PER_COLUMN;
}
void with_batch(Draft& draft) { draft.batch = std::max<int64_t>(draft.batch, 2); }
void as_it_is(Draft& /*draft*/) {}

Feature row_spacings(double chance, StorageOf operand, const Change& needed) {
  Feature feature = {chance, {}};
  for (const Spacing spacing : {Spacing::roomy, Spacing::dense, Spacing::odd, Spacing::half_aligned,
                                Spacing::word_aligned}) {
    feature.choices.push_back(all_of({needed, set(operand, &Draft::Storage::rows, spacing)}));
  }
  return feature;
}

Feature alignments(double chance, StorageOf operand, const Change& needed) {
  Feature feature = {chance, {}};
  for (const int bytes : {1, 8}) {
    feature.choices.push_back(all_of({needed, set(operand, &Draft::Storage::alignment, bytes)}));
  }
  return feature;
}

Feature batch_modes() {
  Feature feature = {0.25, {set(&Draft::batch, 3)}};
  for (const StorageOf operand : {&Draft::of_a, &Draft::of_b}) {
    feature.choices.push_back(all_of({with_batch, set(operand, &Draft::Storage::is_shared, true)}));
  }
  feature.choices.push_back(
      all_of({with_batch, with_c, set(&Draft::of_c, &Draft::Storage::is_shared, true)}));
  feature.choices.push_back(all_of({set(&Draft::batch, 3), set(&Draft::sum_batch, 1)}));
  return feature;
}

Feature batch_spacings() {
  Feature feature = {0.1, {}};
  for (const StorageOf operand : {&Draft::of_a, &Draft::of_b, &Draft::of_d}) {
    for (const Spacing spacing : {Spacing::roomy, Spacing::odd}) {
      feature.choices.push_back(
          all_of({with_batch, set(operand, &Draft::Storage::matrices, spacing)}));
    }
  }
  feature.choices.push_back(
      all_of({with_batch, with_c, set(&Draft::of_c, &Draft::Storage::matrices, Spacing::odd)}));
  return feature;
}

Feature scale_modes() {
  Feature feature = {0.4, {}};
  for (const auto& [a, b] : {std::pair{WW_SCALE_PER_TENSOR, WW_SCALE_PER_TENSOR},
                             {WW_SCALE_PER_ROW, WW_SCALE_PER_ROW},
                             {WW_SCALE_PER_ROW, WW_SCALE_NONE},
                             {WW_SCALE_PER_TENSOR, WW_SCALE_PER_ROW}}) {
    feature.choices.push_back(all_of({set(&Draft::scale_mode_a, a), set(&Draft::scale_mode_b, b)}));
  }
  return feature;
}

Feature other_types() {
  const auto other_than_d = [](int32_t Problem::*type) {
    return [=](Draft& draft) {
      const int32_t narrow = size_of(draft.type_a) == 2 ? draft.type_a : WW_TYPE_BF16;
      draft.*type = draft.type_d == WW_TYPE_F32 ? narrow : WW_TYPE_F32;
    };
  };
  return {0.15,
          {all_of({with_bias, other_than_d(&Draft::type_bias)}),
           all_of({with_c, other_than_d(&Draft::type_c)})}};
}

std::vector<Feature> make_features() {
  const Change in_place = set(&Draft::c, c_in_place);
  const Change by_pointer = set(&Draft::device_scalars, 1);
  return {
      {0.4, {set(&Draft::alpha, -1.5F), set(&Draft::alpha, 2), set(&Draft::alpha, 0.3F)}},
      {0.5,
       {with_c, all_of({set(&Draft::beta, 1), in_place}), set(&Draft::c, c_separate), in_place}},
      {0.02, {set(&Draft::alpha, 0), all_of({set(&Draft::alpha, 0), with_c, by_pointer})}},
      {0.15, {by_pointer, all_of({with_c, by_pointer, set(&Draft::alpha, 2)})}},
      {0.4, {with_bias, set(&Draft::bias_axis, WW_BIAS_PER_ROW)}},
      {0.3,
       {set(&Draft::activation, WW_ACTIVATION_RELU), set(&Draft::activation, WW_ACTIVATION_GELU),
        set(&Draft::activation, WW_ACTIVATION_SILU)}},
      {0.08,
       {all_of({with_c, set(&Draft::activation, WW_ACTIVATION_RELU),
                set(&Draft::c_after_activation, 1)})}},
      scale_modes(),
      other_types(),
      batch_modes(),
      batch_spacings(),
      {0.08, {set(&Draft::batch_invariant, 1)}},
      {0.2, {[](Draft& draft) { draft.fast_accumulation = is_8_bit_float(draft.type_a); }}},
      {0.4, {set(&Draft::mantissa_bits, 6)}},
      row_spacings(0.4, &Draft::of_a, as_it_is),
      row_spacings(0.4, &Draft::of_b, as_it_is),
      row_spacings(0.4, &Draft::of_d, as_it_is),
      row_spacings(0.1, &Draft::of_c, with_c),
      alignments(0.12, &Draft::of_a, as_it_is),
      alignments(0.12, &Draft::of_b, as_it_is),
      alignments(0.12, &Draft::of_d, as_it_is),
      alignments(0.05, &Draft::of_c, with_c),
      alignments(0.05, &Draft::of_bias, with_bias),
  };
}

}  // namespace

Problem Draft::build() const {
  Problem problem = *this;
  if (c == c_absent && device_scalars) problem.c = c_separate;
  if (c == c_in_place) problem.type_c = type_d;
  const Storage& storage_of_c = c == c_separate ? of_c : of_d;
  place(layout_of_a(problem), batch, of_a, problem.lda, problem.stride_a, problem.align_a);
  place(layout_of_b(problem), batch, of_b, problem.ldb, problem.stride_b, problem.align_b);
  place(layout_of_c(problem), outputs(), storage_of_c, problem.ldc, problem.stride_c,
        problem.align_c);
  place(layout_of_d(problem), outputs(), of_d, problem.ldd, problem.stride_d, problem.align_d);
  problem.align_bias = std::max(of_bias.alignment, size_of(type_bias));
  return problem;
}

const std::vector<Feature>& features() {
  static const std::vector<Feature> all = make_features();
  return all;
}

}  // namespace warpwright::harness
