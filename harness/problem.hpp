// A product with all that is needed to repeat it, and its spelling as name=value settings.
#pragma once

#include <warpwright/warpwright.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace warpwright::harness {

// What the operands hold. oracle/kernels.ptx knows these values.
enum Data : int32_t {
  data_bounded,   // Magnitudes from 0.5 to 1.5, so that no term of a sum is negligible.
  data_integers,  // -2, -1, 1 and 2, so that the sum is exact.
  data_normal,
  data_positive,  // Uniform up to 1: rounding errors do not cancel.
  data_wide,      // Normal, times powers of two from 2^-12 to 2^11.
};

enum Addend : int32_t { c_absent, c_separate, c_in_place };

// Unlike a bare descriptor, it has every default filled in.
struct Problem : ww_gemm_desc {
  float alpha = 1;
  float beta = 0;
  int32_t c = c_absent;
  int32_t device_scalars = 0;  // Alpha and beta are passed by pointer.
  int32_t data = data_bounded;
  int32_t seed = 0;

  int64_t outputs() const { return sum_batch ? 1 : batch; }
  int64_t terms() const { return sum_batch ? k * batch : k; }
  double operations() const { return 2.0 * m * n * k * batch; }
};

// Where an operand's elements lie, in elements.
struct Layout {
  int type = WW_TYPE_F32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t count = 1;  // Of distinct matrices.
  int64_t leading = 0;
  int64_t stride = 0;

  int64_t elements() const { return count * rows * columns; }
  // From the first element to the last.
  int64_t span_bytes() const;
};

Layout layout_of_a(const Problem& problem);
Layout layout_of_b(const Problem& problem);
Layout layout_of_c(const Problem& problem);
Layout layout_of_d(const Problem& problem);
Layout layout_of_bias(const Problem& problem);
Layout layout_of_scale(int mode, int64_t extent);

using Settings = std::map<std::string, std::string>;

// The names are "dtype", "op" and the fields of Problem.
const std::vector<std::string>& setting_names();
bool is_count_setting(const std::string& name);
const std::vector<std::string>& dtype_names();
const std::vector<std::string>& data_names();

// From "name=value,name=value". Like make_problem, it throws std::invalid_argument.
Settings parse_settings(const std::string& text);
// What is not given has its default: dense, aligned f32 matrices with no epilogue.
Problem make_problem(const Settings& settings);

std::string dtype_of(const Problem& problem);
std::string op_of(const Problem& problem);
// What differs from the defaults, apart from dtype, op, m, n and k.
std::vector<std::pair<std::string, std::string>> extra_settings(const Problem& problem);
// "f16 nt 64x4096x4096 batch=2,beta=1"
std::string describe(const Problem& problem);
// "--dtype f16 --op nt -m 64 -n 4096 -k 4096 --set batch=2,beta=1"
std::string as_flags(const Problem& problem);

}  // namespace warpwright::harness
