#include "harness/verify/draft.hpp"

#include <stdexcept>

namespace warpwright::harness {
namespace {

int64_t spaced(int64_t length, int type, const std::string& spacing) {
  const int64_t unit = 16 / size_of(type);
  const int64_t aligned = std::max<int64_t>((length + unit - 1) / unit, 1) * unit;
  if (spacing == "aligned") return aligned;
  if (spacing == "roomy") return aligned + 3 * unit;
  if (spacing == "half_aligned") return aligned + unit / 2;
  if (spacing == "word_aligned") return aligned + unit / 4;
  if (spacing == "odd") return (length + 1) | 1;
  return spacing == "shared" ? 0 : length;
}

// An input that is the same memory as an output takes that output's type, strides and alignment.
void lay_out_as(Problem& problem, const runtime::Tensor& input, const ww_tensor_shape& output) {
  const auto set = [&](const std::string& formula, int64_t value) {
    if (const auto field = problem.schema->find_field(formula)) problem.values[*field] = value;
  };
  set(input.type, output.type);
  set(input.alignment, output.alignment);
  for (size_t axis = 0; axis < input.strides.size(); ++axis)
    set(input.strides[axis], output.strides[axis]);
}

}  // namespace

Draft::Draft(const Schema& schema) : given_(schema) {
  for (size_t field = 0; field < schema.fields.size(); ++field) {
    if (schema.fields[field].role == WW_FIELD_STRIDE && schema.fields[field].value != "1") {
      set_spacing(field, "aligned");
    }
  }
}

void Draft::set_spacing(size_t field, const std::string& rule) {
  if (const std::optional<Use> use = use_of(*given_.schema, field)) spacings_[field] = {*use, rule};
}

Draft Draft::with(const Settings& settings) const {
  const Schema& schema = *given_.schema;
  Draft draft = *this;
  for (const auto& [name, value] : settings) {
    const std::optional<size_t> field = schema.find_field(name);
    if (field && schema.fields[*field].role == WW_FIELD_STRIDE) {
      draft.set_spacing(*field, value);
    } else if (!field && (name == "rank" || name == "slack") && is_windowed(schema)) {
      (name == "rank" ? draft.rank_ : draft.slack_) = parse_count(name, value);
    } else {
      apply(draft.given_, name, value);
    }
  }
  return draft;
}

Draft Draft::packed() const {
  Draft draft = *this;
  draft.spacings_.clear();
  return draft;
}

void Draft::set_input(Problem& problem) const {
  for (int64_t axis = 3 - rank_; axis < 3; ++axis) {
    const std::string name(1, "dhw"[axis]), side(1, "trs"[axis]), output(1, "mpq"[axis]);
    const int64_t stride = get("stride_" + name, 1);
    const int64_t pads = 2 * get("pad_" + name) + get("extra_pad_" + name);
    const int64_t reach = get("dilation_" + name, 1) * (get(side, 1) - 1) + 1;
    const int64_t extent = (get(output, 1) - 1) * stride + reach - pads + slack_ % stride;
    problem.set(name, std::max<int64_t>(extent, 1));
  }
  if (get("groups", 1) == 1) return;
  for (const char* channels : {"c", "k"}) problem.set(channels, get(channels) * get("groups"));
}

std::optional<Problem> Draft::build() const {
  const Schema& schema = *given_.schema;
  Problem problem = given_;
  if (is_windowed(schema)) set_input(problem);
  try {
    // An alignment is never less than an element, whose size only a resolved problem tells.
    Problem aligned = problem;
    for (size_t field = 0; field < schema.fields.size(); ++field) {
      if (schema.fields[field].role == WW_FIELD_ALIGNMENT) aligned.values[field] = runtime::unset;
    }
    const std::vector<ww_tensor_shape> shapes = runtime::tensor_shapes(resolved(aligned));
    for (size_t tensor = 0; tensor < shapes.size(); ++tensor) {
      const auto field = schema.formulas().tensors[tensor].alignment_field;
      if (!field || problem.values[*field] == runtime::unset) continue;
      problem.values[*field] =
          std::max<int64_t>(problem.values[*field], size_of(shapes[tensor].type));
    }
    // A stride's default is dense, given the strides inside it.
    for (size_t depth = 0; depth < Tensor::most_axes; ++depth) {
      std::optional<Problem> dense;
      for (const auto& [field, spacing] : spacings_) {
        const auto& [tensor, own_depth] = spacing.use;
        if (own_depth != depth || shapes[tensor].is_used == 0 ||
            problem.passing_of(tensor) == Passing::absent)
          continue;
        if (!dense) dense = resolved(problem);
        const int64_t length = dense->values[field];
        if (length > 0) problem.values[field] = spaced(length, shapes[tensor].type, spacing.rule);
      }
    }
    for (size_t input = 0; input < shapes.size(); ++input) {
      if (problem.passing[input] != Passing::in_place) continue;
      lay_out_as(problem, schema.tensors[input],
                 runtime::tensor_shapes(resolved(problem))[output_over(schema, input).value()]);
    }
    return completed(problem);
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

std::optional<Use> use_of(const Schema& schema, size_t field) {
  const std::string& name = schema.fields[field].name;
  // A transposed matrix chooses between its leading dimension and 1.
  const auto uses_it = [&](const std::string& formula) {
    return formula == name || formula.ends_with(" : " + name);
  };
  for (size_t index = 0; index < schema.tensors.size(); ++index) {
    const runtime::Tensor& tensor = schema.tensors[index];
    const auto axis = std::ranges::find_if(tensor.strides, uses_it);
    if (axis != tensor.strides.end())
      return Use{index, static_cast<size_t>(tensor.strides.end() - axis - 1)};
    if (tensor.alignment == name) return Use{index, 0};
  }
  return std::nullopt;
}

}  // namespace warpwright::harness
