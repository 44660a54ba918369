// A problem with all that is needed to repeat it, and its spelling as name=value settings.
#pragma once

#include <warpwright/warpwright.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness/oracle/steps.hpp"
#include "harness/pool_fields.hpp"

namespace warpwright::harness {

// A few elements of the inputs that stand out, to show which outputs they reach.
enum Planted : int32_t { planted_none, planted_inf, planted_nan, planted_outlier };

enum Addend : int32_t { c_absent, c_separate, c_in_place };

// Unlike a bare descriptor, it has every default filled in.
//
// A convolution or a pooling is held as the product that it amounts to: D is its result, C its
// addend and k its longest sum, while A and B are the tensors that it reads (see window.hpp).
struct Problem : ww_gemm_desc {
  float alpha = 1;
  float beta = 0;
  int32_t c = c_absent;
  int32_t device_scalars = 0;  // Alpha and beta are passed by pointer.
  int32_t data = data_bounded;
  int32_t planted = planted_none;
  int32_t seed = 0;
  std::optional<runtime::Problem> windowed;  // The convolution or pooling.
  double error_growth = 1;                   // Of the candidate that is being judged.

  int64_t outputs() const { return sum_batch ? 1 : batch; }
  int64_t terms() const { return sum_batch ? k * batch : k; }
  double operations() const;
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

using Settings = std::map<std::string, std::string>;
using SettingList = std::vector<std::pair<std::string, std::string>>;

// A product's are "dtype", "op" and the fields of Problem.
std::vector<std::string> setting_names(const std::string& operation = "gemm");
bool is_count_setting(const std::string& operation, const std::string& name);
std::vector<std::string> dtype_names(const std::string& operation = "gemm");
const std::vector<std::string>& type_names();
const std::vector<std::string>& data_names();
const std::vector<std::string>& planted_names();

// These throw std::invalid_argument. The first gives the word's position.
int parse_word(std::string_view name, const std::string& text, std::vector<std::string> words);
int64_t parse_count(std::string_view name, const std::string& text);
// From "name=value,name=value".
Settings parse_settings(const std::string& text);
// The setting "operation" is by default "gemm". What is not given has its default: dense, aligned
// f32 operands with no epilogue.
Problem make_problem(const Settings& settings);
// One; but for a convolution or a pooling without a "pass", one for each pass.
std::vector<Problem> make_problems(Settings settings);

// Throws runtime::StatusError if the runtime refuses the descriptor.
runtime::Problem to_runtime(const Problem& problem);

std::string operation_of(const Problem& problem);
std::string dtype_of(const Problem& problem);
// "nt", or the pass.
std::string op_of(const Problem& problem);
// What differs from the defaults, apart from the dtype, op_of(), and a product's m, n and k.
SettingList extra_settings(const Problem& problem);
// "f16 nt 64x4096x4096 batch=2,beta=1", or "f16 conv forward n=8,c=3,k=64,h=9,w=9,r=3,s=3,pad=1"
std::string describe(const Problem& problem);
// "--dtype f16 --op nt -m 64 -n 4096 -k 4096 --set batch=2,beta=1"
std::string as_flags(const Problem& problem);

}  // namespace warpwright::harness
