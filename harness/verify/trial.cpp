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
size_t guard_bytes(Device& device, const Layout& layout) {
  if (device.memory().exact()) return 0;
  const size_t rows = 2 * layout.leading * size_of(layout.type);
  return round_up(std::clamp<size_t>(rows, 1, 256 * guard_unit), guard_unit);
}

}  // namespace

Operand::Operand(Device& device, const Layout& layout, size_t offset, int copies)
    : matrix_{layout} {
  const size_t guard = guard_bytes(device, layout);
  bytes_ = guard + offset + layout.span_bytes() + guard;
  pitch_ = round_up(bytes_, 256);
  block_ = device.memory().take((copies - 1) * pitch_ + bytes_);
  matrix_.address = *block_ + guard + offset;
  device.set_bytes(*block_, poison, copies > 1 ? pitch_ : bytes_);
}

void* Operand::pointer(int copy) const {
  if (matrix_.elements() == 0) return nullptr;
  return reinterpret_cast<void*>(matrix_.address + copy * pitch_);
}

void Operand::replicate(const Device& device, int copies) const {
  for (int done = 1; done < copies; done *= 2) {
    const int more = std::min(done, copies - done);
    device.copy(*block_ + done * pitch_, *block_, (more - 1) * pitch_ + bytes_);
  }
}

Workspace::Workspace(Device& device, size_t bytes) : bytes_(bytes) {
  if (bytes > 0) operand_ = Operand(device, {WW_TYPE_I8, 1, static_cast<int64_t>(bytes)}, 0, 1);
}

void Workspace::attach_to(ww_gemm_args& args) const {
  args.workspace = operand_.pointer(0);
  args.workspace_bytes = bytes_;
}

std::vector<Region> Workspace::guards() const {
  if (bytes_ == 0) return {};
  const CUdeviceptr start = operand_.matrix().address;
  const size_t guard = start - operand_.buffer().address;
  return {{start - guard, guard}, {start + bytes_, guard}};
}

Trial::Trial(Device& device, Oracle& oracle, const Problem& problem, Placement placement)
    : device_(device), oracle_(oracle), problem_(problem), placement_(placement) {
  const int copies = placement.copies;
  a_ = make_operand(layout_of_a(problem), problem.align_a, copies);
  b_ = make_operand(layout_of_b(problem), problem.align_b, copies);
  d_ = make_operand(layout_of_d(problem), problem.align_d, copies);
  if (problem.c != c_absent) c_ = make_operand(layout_of_c(problem), problem.align_c, copies);
  if (problem.bias_axis != WW_BIAS_NONE) {
    bias_ = make_operand(layout_of_bias(problem), problem.align_bias, 1);
  }
  const int scale_alignment = placement.least_alignment ? 4 : 16;
  if (problem.scale_mode_a != WW_SCALE_NONE) {
    scale_a_ = make_operand(layout_of_scale(problem.scale_mode_a, problem.m), scale_alignment, 1);
  }
  if (problem.scale_mode_b != WW_SCALE_NONE) {
    scale_b_ = make_operand(layout_of_scale(problem.scale_mode_b, problem.n), scale_alignment, 1);
  }
  inputs_ = {a_.matrix(),    b_.matrix(),       c_.matrix(),
             bias_.matrix(), scale_a_.matrix(), scale_b_.matrix()};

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

Operand Trial::make_operand(const Layout& layout, int alignment, int copies) const {
  const bool is_offset = placement_.least_alignment || alignment < 16;
  return {device_, layout, is_offset ? alignment % 256U : 0, copies};
}

void Trial::fill(const Operand& operand, uint32_t which) const {
  if (operand.matrix().elements() == 0) return;
  Filling filling = {problem_.data,
                     (8 * static_cast<uint32_t>(problem_.seed) + which) * 0x85ebca6b};
  // Integers use most of their range, unless the result would then overflow f16.
  if (is_integer(operand.matrix().type) && problem_.data != data_integers) {
    const float wide = problem_.data == data_bounded ? 84 : 40;
    filling.scale = problem_.type_d == WW_TYPE_F16 ? 3 : wide;
  }
  if (which < 2 && has_tf32_operands(problem_)) filling.kept_bits = ~0U << 13;
  oracle_.fill(operand.matrix(), filling);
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
  if (contender.prepare) contender.prepare(args, device_.stream());
  contender.launch(args, device_.stream());
  return judge(workspace.guards());
}

std::string Trial::diagnose(const Tally& tally) const {
  std::string text;
  if (tally.wrong > 0) {
    text += fmt::format("{} of {} elements are wrong\n", tally.wrong, result().elements());
    text += describe_wrong_elements(device_, result(), expectations());
  }
  if (tally.stray() > 0) {
    text += fmt::format("{} elements were written in D's padding or guard bands\n", tally.stray());
    text += describe_stray_elements(device_, result(), d_.buffer());
  }
  if (tally.written_in_guards > 0) {
    text += fmt::format("{} bytes were written outside the workspace\n", tally.written_in_guards);
  }
  return text;
}

}  // namespace warpwright::harness
