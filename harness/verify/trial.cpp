#include "harness/verify/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "harness/numbers.hpp"
#include "harness/oracle/bound.hpp"
#include "harness/verify/pattern.hpp"

namespace warpwright::harness {
namespace {

constexpr size_t guard_unit = 4096;

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

// Wide enough for a few rows too many. An exact allocation needs none: its tools see the access.
size_t guard_bytes(Device& device, const Tensor& tensor) {
  if (device.memory().exact()) return 0;
  const size_t rows = 2 * tensor.axes[std::max(tensor.rank - 2, 0)].stride * size_of(tensor.type);
  return round_up(std::clamp<size_t>(rows, 1, 256 * guard_unit), guard_unit);
}

Tensor tensor_of(const Layout& layout, int64_t count) {
  return {layout.type,
          3,
          {{{count, layout.stride}, {layout.rows, layout.leading}, {layout.columns, 1}}}};
}

// A vector along the rows or the columns of D, or with neither a single value.
Tensor broadcast(int type, Tensor d, bool per_row, bool per_column) {
  d.type = type;
  d.axes[0].stride = 0;
  d.axes[1].stride = per_row ? 1 : 0;
  d.axes[2].stride = per_column ? 1 : 0;
  return d;
}

// The powers of two of A and B: one is at an end of f32's range, and their product is well inside.
std::array<int, 2> extreme_exponents(const Problem& problem) {
  const int step = problem.seed / 2;
  std::array exponents = {-140 + (10 + 7 * step) % 31, 50 + 13 * step % 51};
  if (problem.data == data_huge) exponents = {125 - step % 3 * (step % 7), -30 - 13 * step % 91};
  if (problem.seed % 2 == 1) std::swap(exponents[0], exponents[1]);
  return exponents;
}

}  // namespace

Operand::Operand(Device& device, const Tensor& tensor, size_t offset, int copies)
    : tensor_(tensor) {
  const size_t guard = guard_bytes(device, tensor);
  bytes_ = guard + offset + tensor.span_bytes() + guard;
  pitch_ = round_up(bytes_, 256);
  block_ = device.memory().take((copies - 1) * pitch_ + bytes_);
  tensor_.address = *block_ + guard + offset;
  device.set_bytes(*block_, poison, copies > 1 ? pitch_ : bytes_);
}

void* Operand::pointer(int copy) const {
  if (tensor_.elements() == 0) return nullptr;
  return reinterpret_cast<void*>(tensor_.address + copy * pitch_);
}

void Operand::replicate(const Device& device, int copies) const {
  for (int done = 1; done < copies; done *= 2) {
    const int more = std::min(done, copies - done);
    device.copy(*block_ + done * pitch_, *block_, (more - 1) * pitch_ + bytes_);
  }
}

Workspace::Workspace(Device& device, size_t bytes) : bytes_(bytes) {
  if (bytes > 0)
    operand_ = Operand(device, {WW_TYPE_I8, 1, {{{static_cast<int64_t>(bytes), 1}}}}, 0, 1);
}

void Workspace::attach_to(ww_gemm_args& args) const {
  args.workspace = operand_.pointer(0);
  args.workspace_bytes = bytes_;
}

std::vector<Region> Workspace::guards() const {
  if (bytes_ == 0) return {};
  const CUdeviceptr start = operand_.tensor().address;
  const size_t guard = start - operand_.buffer().address;
  return {{start - guard, guard}, {start + bytes_, guard}};
}

Trial::Trial(Device& device, Oracle& oracle, const Problem& problem, Placement placement)
    : device_(device), oracle_(oracle), problem_(problem), placement_(placement) {
  const int copies = placement.copies;
  const int64_t batch = problem.windowed ? 1 : problem.batch;
  const Tensor d = tensor_of(layout_of_d(problem), problem.outputs());
  a_ = make_operand(tensor_of(layout_of_a(problem), batch), problem.align_a, copies);
  b_ = make_operand(tensor_of(layout_of_b(problem), batch), problem.align_b, copies);
  d_ = make_operand(d, problem.align_d, copies);
  if (problem.c != c_absent) {
    c_ = make_operand(tensor_of(layout_of_c(problem), problem.outputs()), problem.align_c, copies);
  }
  if (problem.bias_axis != WW_BIAS_NONE) {
    const bool per_row = problem.bias_axis == WW_BIAS_PER_ROW;
    bias_ = make_operand(broadcast(problem.type_bias, d, per_row, !per_row), problem.align_bias, 1);
  }
  const int scale_alignment = placement.least_alignment ? 4 : 16;
  if (problem.scale_mode_a != WW_SCALE_NONE) {
    const bool per_row = problem.scale_mode_a == WW_SCALE_PER_ROW;
    scale_a_ = make_operand(broadcast(WW_TYPE_F32, d, per_row, false), scale_alignment, 1);
  }
  if (problem.scale_mode_b != WW_SCALE_NONE) {
    const bool per_column = problem.scale_mode_b == WW_SCALE_PER_ROW;
    scale_b_ = make_operand(broadcast(WW_TYPE_F32, d, false, per_column), scale_alignment, 1);
  }
  inputs_ = {a_.tensor(),    b_.tensor(),       c_.tensor(),
             bias_.tensor(), scale_a_.tensor(), scale_b_.tensor()};

  // What must not reach the result stays NaN.
  if (problem.alpha != 0 || problem.windowed) fill(a_, 0);
  if (problem.alpha != 0 || problem.windowed) fill(b_, 1);
  if (problem.beta != 0) fill(c_, 2);
  fill(bias_, 3);
  fill(scale_a_, 4);
  fill(scale_b_, 5);
  if (problem.device_scalars) {
    const float scalars[] = {problem.alpha, problem.beta};
    scalars_ = device.memory().take(sizeof scalars);
    device.upload(*scalars_, scalars, sizeof scalars);
  }
  set_bound({.error_growth = problem.error_growth});

  a_.replicate(device, copies);
  b_.replicate(device, copies);
  if (problem.c != c_absent) c_.replicate(device, copies);
  if (problem.c == c_in_place && copies > 1) {
    reset_result();
    d_.replicate(device, copies);
  }
}

Operand Trial::make_operand(const Tensor& tensor, int alignment, int copies) const {
  const bool is_offset = placement_.least_alignment || alignment < 16;
  return {device_, tensor, is_offset ? alignment % 256U : 0, copies};
}

void Trial::fill(const Operand& operand, uint32_t which) const {
  if (operand.tensor().elements() == 0) return;
  Fill filling = {operand.tensor(), problem_.data,
                  (8 * static_cast<uint32_t>(problem_.seed) + which) * 0x85ebca6b};
  // Integers use most of their range, unless the result would then overflow f16.
  if (is_integer(operand.tensor().type) && problem_.data != data_integers) {
    const float wide = problem_.data == data_bounded ? 84 : 40;
    filling.scale = problem_.type_d == WW_TYPE_F16 ? 3 : wide;
  }
  if (problem_.data >= data_tiny && which < 4) {
    const auto exponents = extreme_exponents(problem_);
    filling.scale = power_of_two(which < 2 ? exponents[which] : exponents[0] + exponents[1]);
  }
  if (which < 2 && has_tf32_operands(problem_)) filling.kept_bits = ~0U << 13;
  oracle_.fill(filling);
  // The seed chooses A, B, both, or those and C and the bias.
  const uint32_t chosen = std::array{0b11, 0b01, 0b10, 0b01, 0b10, 0b1111}[problem_.seed % 6];
  if ((chosen >> which & 1) != 0) plant(operand.tensor().distinct(), which, filling.kept_bits);
}

// So few that most outputs stay ordinary, and often at an edge, which is where tiles overrun.
void Trial::plant(const Tensor& tensor, uint32_t which, uint64_t kept_bits) const {
  if (problem_.planted == planted_none || is_integer(tensor.type) || is_integer(problem_.type_d))
    return;
  uint32_t state = 8 * problem_.seed + which;
  const auto below = [&state](int64_t limit) { return (state = mix(state + 0x9e3779b9)) % limit; };
  const double outlier = std::min(1e6, largest_of(tensor.type) / 4);
  const double value = std::array{0.0, infinity, not_a_number, outlier}[problem_.planted];
  for (int64_t left = tensor.elements() < 256 ? 1 : 1 + below(3); left > 0; --left) {
    int64_t offset = 0;
    for (const auto& [extent, stride] : std::span(tensor.axes).first(tensor.rank)) {
      offset += stride * std::array{int64_t{0}, extent - 1, below(extent), below(extent)}[below(4)];
    }
    const uint64_t bits = to_bits(tensor.type, below(2) == 0 ? value : -value) & kept_bits;
    device_.upload(tensor.address + offset * size_of(tensor.type), &bits, size_of(tensor.type));
  }
}

ww_gemm_args Trial::arguments(int copy) const {
  ww_gemm_args args = ww_gemm_args_of(a_.pointer(copy), b_.pointer(copy), d_.pointer(copy));
  args.c = problem_.c == c_in_place ? args.d : c_.pointer(copy);
  args.bias = bias_.pointer(0);
  args.scale_a = static_cast<const float*>(scale_a_.pointer(0));
  args.scale_b = static_cast<const float*>(scale_b_.pointer(0));
  args.alpha = problem_.alpha;
  args.beta = problem_.beta;
  if (problem_.device_scalars) {
    args.alpha_pointer = reinterpret_cast<const float*>(*scalars_);
    args.beta_pointer = args.alpha_pointer + 1;
    // The values must be ignored, so they are as misleading as can be.
    args.alpha = problem_.alpha == 0 ? 1 : 0;
    args.beta = problem_.beta == 0 ? 1 : 0;
  }
  return args;
}

void Trial::reset_result() const {
  const Region buffer = d_.buffer();
  if (problem_.c == c_in_place) {
    device_.copy(buffer.address, c_.buffer().address, buffer.bytes);
  } else {
    device_.set_bytes(buffer.address, poison, buffer.bytes);
  }
}

void Trial::set_bound(const Candidate& candidate) const {
  if (!expectations_.contains(candidate.error_growth)) {
    Problem problem = problem_;
    problem.error_growth = candidate.error_growth;
    const Block block = device_.memory().take(result().elements() * sizeof(Expectation));
    oracle_.expect(problem, inputs_, *block);
    expectations_[candidate.error_growth] = block;
  }
  error_growth_ = candidate.error_growth;
}

Tally Trial::judge(const std::vector<Region>& guards) const {
  return oracle_.judge(result(), expectations(), d_.buffer(), guards);
}

Tally Trial::check(const Contender& contender) const {
  const Workspace workspace(device_, contender.workspace_bytes);
  ww_gemm_args args = arguments();
  workspace.attach_to(args);
  set_bound(contender.candidate);
  reset_result();
  if (is_integer(result().type) && problem_.c != c_in_place)
    oracle_.blank(result(), expectations());
  if (contender.prepare) contender.prepare(args, device_.stream());
  contender.launch(args, device_.stream());
  return judge(workspace.guards());
}

std::string Trial::diagnose(const Tally& tally) const {
  std::string text;
  if (tally.wrong > 0) {
    text += fmt::format("{} of {} elements are wrong\n", tally.wrong, result().elements());
    text += describe_wrong_elements(device_, "D", result(), expectations());
  }
  if (tally.stray() > 0) {
    text += fmt::format("{} elements were written in D's padding or guard bands\n", tally.stray());
    text += describe_stray_elements(device_, "D", result(), d_.buffer());
  }
  if (tally.written_in_guards > 0) {
    text += fmt::format("{} bytes were written outside the workspace\n", tally.written_in_guards);
  }
  return text;
}

}  // namespace warpwright::harness
