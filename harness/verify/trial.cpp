#include "harness/verify/trial.hpp"

#include <fmt/core.h>

#include <numeric>
#include <random>
#include <span>

#include "harness/oracle/products.hpp"
#include "harness/verify/pattern.hpp"
#include "support/error.hpp"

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

Fill filling_of(const Problem& problem, size_t index, const Tensor& tensor) {
  const runtime::Tensor& declared = problem.schema->tensors[index];
  Fill fill = {tensor.distinct(), problem.data,
               mix(64 * static_cast<uint32_t>(problem.seed) + index)};
  if (declared.fill == "indices" || declared.fill == "offsets") {
    fill.data = declared.fill == "indices" ? data_indices : data_offsets;
    fill.scale = runtime::evaluate(problem, declared.fill_bound);
    return fill;
  }
  if (declared.fill == "positive" || format_of(tensor.type).sign_bits == 0)
    fill.data = data_positive;
  // Integers use most of the range of a byte.
  if (is_integer(tensor.type) && fill.data != data_integers) {
    fill.scale = fill.data == data_bounded ? 84 : 40;
  }
  if (tensor.type == WW_TYPE_BOOL) fill.scale = 0.5 / 0.3;  // 70% round to true.
  // Neighbouring threads then write neighbouring elements.
  std::ranges::stable_sort(std::span(fill.tensor.axes).first(tensor.rank), std::greater(),
                           &Axis::stride);
  return fill;
}

// Where each share ends: a multinomial over Dirichlet(2) weights, as a router gives its experts.
std::vector<int32_t> uneven_shares(int64_t count, int32_t total, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<double> weights(count);
  for (double& weight : weights) weight = std::gamma_distribution(2.0)(random);
  std::discrete_distribution<size_t> share(weights.begin(), weights.end());
  std::vector<int32_t> ends(count);
  for (int32_t item = 0; item < total; ++item) ++ends[share(random)];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  return ends;
}

// The seed chooses where to plant: in one input it shows most, and in all it mixes most.
std::vector<size_t> planted_inputs(const Problem& problem, const std::vector<Tensor>& tensors) {
  if (problem.schema->is_built_in()) {
    const auto [a, b, c, bias, d] = Roles(problem);
    const std::vector<size_t> choices[] = {{a, b}, {a}, {b}, {a}, {b}, {a, b, c, bias}};
    return is_integer(tensors[d].type) ? std::vector<size_t>() : choices[problem.seed % 6];
  }
  std::vector<size_t> inputs;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const runtime::Tensor& declared = problem.schema->tensors[index];
    if (declared.access != WW_WRITE && declared.fill == "normal" &&
        !saved_output(*problem.schema, index) && tensors[index].elements() > 0) {
      inputs.push_back(index);
    }
  }
  if (problem.seed % 3 == 0 || inputs.empty()) return inputs;
  return {inputs[problem.seed / 3 % inputs.size()]};
}

// So few that most outputs stay ordinary, and often at an edge, which is where tiles overrun.
void plant(const Device& device, int planted, const Fill& fill) {
  const Tensor& tensor = fill.tensor;
  uint32_t state = fill.seed;
  const auto below = [&state](int64_t limit) { return (state = mix(state + 0x9e3779b9)) % limit; };
  const double outlier = std::min(1e6, largest_of(tensor.type) / 4);
  const double value = std::array{0.0, infinity, not_a_number, outlier}[planted];
  for (int64_t left = tensor.elements() < 256 ? 1 : 1 + below(3); left > 0; --left) {
    int64_t offset = 0;
    for (const auto& [extent, stride] : std::span(tensor.axes).first(tensor.rank)) {
      offset += stride * std::array{int64_t{0}, extent - 1, below(extent), below(extent)}[below(4)];
    }
    const uint64_t bits = to_bits(tensor.type, below(2) == 0 ? value : -value) & fill.kept_bits;
    device.upload(tensor.address + offset * size_of(tensor.type), &bits, size_of(tensor.type));
  }
}

}  // namespace

Operand::Operand(Device& device, const Tensor& tensor, size_t offset, int copies)
    : tensor_(tensor) {
  if (tensor.elements() == 0) return;
  const size_t guard = guard_bytes(device, tensor);
  bytes_ = guard + offset + tensor.span_bytes() + guard;
  pitch_ = round_up(bytes_, 256);
  block_ = device.memory().take((copies - 1) * pitch_ + bytes_);
  tensor_.address = *block_ + guard + offset;
  device.set_bytes(*block_, poison, copies > 1 ? pitch_ : bytes_);
}

void Operand::replicate(const Device& device, int copies) const {
  for (int done = 1; done < copies && block_; done *= 2) {
    const int more = std::min(done, copies - done);
    device.copy(*block_ + done * pitch_, *block_, (more - 1) * pitch_ + bytes_);
  }
}

Workspace::Workspace(Device& device, size_t bytes)
    : operand_(device, {WW_TYPE_U8, 1, {{{static_cast<int64_t>(bytes), 1}}}}, 0, 1) {}

void Workspace::attach_to(Arguments& args) const {
  args.workspace = operand_.pointer(0);
  args.workspace_bytes = operand_.tensor().elements();
}

std::vector<Region> Workspace::guards() const {
  const Tensor& bytes = operand_.tensor();
  const size_t guard = bytes.address - operand_.buffer().address;
  return {{bytes.address - guard, guard}, {bytes.address + bytes.elements(), guard}};
}

Trial::Trial(Device& device, Oracle& oracle, const Problem& problem, Placement placement)
    : device_(device), oracle_(oracle), problem_(problem), tensors_(tensors_of(problem)) {
  const Schema& schema = *problem.schema;
  const auto make_operand = [&](size_t index) {
    const int alignment = tensors_[index].alignment;
    const bool is_stated = alignment < 16 && schema.find_field(schema.tensors[index].alignment);
    return Operand(device, tensors_[index], placement.least_alignment || is_stated ? alignment : 0,
                   placement.copies);
  };
  for (size_t index = 0; index < tensors_.size(); ++index) {
    operands_.push_back(make_operand(index));
    tensors_[index] = operands_[index].tensor();
    if (schema.tensors[index].access == WW_READ || tensors_[index].elements() == 0) continue;
    Output& output = outputs_.emplace_back(Output{index});
    if (schema.tensors[index].access == WW_UPDATE) {
      tensors_[index] = output.start.emplace(make_operand(index)).tensor();
    }
  }
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (schema.tensors[index].access != WW_WRITE && tensors_[index].elements() > 0) fill(index);
    for (Output& output : outputs_) {
      if (problem.passing[index] == Passing::in_place &&
          output_over(schema, index) == output.index) {
        output.start = operands_[index];
      }
    }
  }
  fill_saved();
  set_bound({.error_growth = problem.error_growth});
  if (placement.copies > 1) reset_result();
  for (const Operand& operand : operands_) operand.replicate(device, placement.copies);
}

void Trial::fill(size_t index) const {
  const Tensor& tensor = tensors_[index];
  if (const std::optional<size_t> scalar = scalar_in(*problem_.schema, index)) {
    const auto value = static_cast<float>(problem_.scalars[*scalar]);
    return device_.upload(tensor.address, &value, sizeof value);
  }
  if (problem_.schema->tensors[index].fill == "made")
    return oracle_.make_inputs(problem_, tensors_);
  Fill fill = filling_of(problem_, index, tensor);
  if (fill.data == data_offsets && problem_.data == data_normal && tensor.rank == 1 &&
      tensor.type == WW_TYPE_I32) {
    const std::vector<int32_t> ends =
        uneven_shares(tensor.elements(), static_cast<int32_t>(fill.scale), fill.seed);
    return device_.upload(tensor.address, ends.data(), ends.size() * sizeof(int32_t));
  }
  if (problem_.schema->is_built_in() && !adapt_filling(problem_, index, fill)) return;
  oracle_.fill(fill);
  if (problem_.planted != planted_none && !is_integer(tensor.type) &&
      std::ranges::count(planted_inputs(problem_, tensors_), index) > 0) {
    plant(device_, problem_.planted, fill);
  }
}

// A sample of the reference is not enough, so the library runs the first pass, on the same inputs.
bool Trial::copy_saved(const Problem& first, const std::map<size_t, Tensor>& saved) const {
  const Trial earlier(device_, oracle_, first, {1, false});
  try {
    if (!earlier.check(oracle_.library().plan(first, {})).passed()) return false;
  } catch (const Error& error) {
    if (error.failure() != Failure::bad_input) throw;
    return false;
  }
  for (const auto& [output, to] : saved) {
    const Tensor& from = earlier.tensors()[output];
    if (from.type != to.type || from.axes != to.axes) return false;
    device_.copy(to.address, from.address, from.span_bytes());
  }
  return true;
}

void Trial::fill_saved() const {
  const Schema& schema = *problem_.schema;
  Problem first = problem_;
  std::map<size_t, Tensor> saved;  // By the output.
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const std::optional<size_t> output = saved_output(schema, index);
    if (!output || tensors_[index].elements() == 0) continue;
    saved[*output] = tensors_[index];
    if (!schema.tensors[*output].flag.empty()) first.set(schema.tensors[*output].flag, 1);
  }
  if (saved.empty()) return;
  first.set("pass", schema.fields[*schema.find_field("pass")].values.at(0).number);
  first = resolved(first);
  if (first.sample > 1 && copy_saved(first, saved)) return;
  first.sample = 1;
  std::vector<Tensor> tensors = tensors_of(first);
  std::vector<Operand> read_only_by_first;
  for (size_t index = 0; index < tensors.size(); ++index) {
    tensors[index].address = tensors_[index].address;
    if (schema.tensors[index].access != WW_READ || tensors[index].elements() == 0 ||
        tensors_[index].elements() > 0) {
      continue;
    }
    tensors[index] = read_only_by_first.emplace_back(device_, tensors[index], 0, 1).tensor();
    oracle_.fill(filling_of(first, index, tensors[index]));
  }
  const std::vector<Block> expected = oracle_.expect(first, tensors);
  for (size_t index = 0, at = 0; index < tensors.size(); ++index) {
    if (schema.tensors[index].access == WW_READ || tensors[index].elements() == 0) continue;
    if (saved.contains(index)) oracle_.overwrite(saved[index], *expected[at], true);
    ++at;
  }
}

const Tensor& Trial::operator[](std::string_view name) const {
  return tensors_[problem_.schema->find_tensor(name).value()];
}

Arguments Trial::arguments(int copy) const {
  Arguments args(problem_);
  for (size_t index = 0; index < operands_.size(); ++index) {
    const bool is_in_place = problem_.passing[index] == Passing::in_place;
    args.tensors[index] =
        operands_[is_in_place ? *output_over(*args.schema, index) : index].pointer(copy);
    // The value of a scalar that is on the device must be ignored, so it is as misleading as can
    // be.
    if (const auto scalar =
            problem_.device_scalars ? scalar_in(*args.schema, index) : std::nullopt) {
      args.scalars[*scalar].real = problem_.scalars[*scalar] == 0 ? 1 : 0;
    }
  }
  return args;
}

void Trial::reset_result() const {
  for (const Output& output : outputs_) {
    const Region buffer = operands_[output.index].buffer();
    if (output.start) {
      device_.copy(buffer.address, output.start->buffer().address, buffer.bytes);
    } else {
      device_.set_bytes(buffer.address, poison, buffer.bytes);
    }
  }
}

void Trial::set_bound(const Candidate& candidate) const {
  error_growth_ = problem_.schema->is_built_in() ? candidate.error_growth : 1;
  if (expectations_.contains(error_growth_)) return;
  Problem problem = problem_;
  problem.error_growth = error_growth_;
  expectations_.emplace(
      error_growth_, outputs_.empty() ? std::vector<Block>() : oracle_.expect(problem, tensors_));
}

Tally Trial::judge(const std::vector<Region>& guards) const {
  Tally all;
  for (size_t at = 0; at < outputs_.size(); ++at) {
    all += outputs_[at].tally =
        oracle_.judge(result(at), expectations(at), operands_[outputs_[at].index].buffer(),
                      at == 0 ? guards : std::vector<Region>());
  }
  return all;
}

Tally Trial::check(const Contender& contender) const {
  const Workspace workspace(device_, contender.workspace_bytes);
  Arguments args = arguments();
  workspace.attach_to(args);
  set_bound(contender.candidate);
  reset_result();
  for (size_t at = 0; at < outputs_.size(); ++at) {
    if (is_integer(result(at).type) && !outputs_[at].start)
      oracle_.overwrite(result(at), expectations(at), false);
  }
  if (contender.prepare) contender.prepare(args, device_.stream());
  contender.launch(args, device_.stream());
  return judge(workspace.guards());
}

std::string Trial::diagnose(const Tally& all) const {
  std::string text;
  for (size_t at = 0; at < outputs_.size(); ++at) {
    const auto& [index, start, tally] = outputs_[at];
    const std::string name =
        problem_.operation() == "gemm" ? "D" : problem_.schema->tensors[index].name;
    if (tally.wrong > 0) {
      text += fmt::format("{} of {} elements are wrong{}\n", tally.wrong, result(at).elements(),
                          outputs_.size() > 1 ? " in " + name : "");
      text += describe_wrong_elements(device_, name, result(at), expectations(at));
    }
    if (tally.stray() > 0) {
      text += fmt::format("{} elements were written in {}'s padding or guard bands\n",
                          tally.stray(), name);
      text += describe_stray_elements(device_, name, result(at), operands_[index].buffer());
    }
  }
  if (all.written_in_guards > 0) {
    text += fmt::format("{} bytes were written outside the workspace\n", all.written_in_guards);
  }
  return text;
}

}  // namespace warpwright::harness
