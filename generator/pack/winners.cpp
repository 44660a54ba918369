#include "generator/pack/winners.hpp"

#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"
#include "lib/selection/selector.hpp"
#include "lib/tuning/calibration.hpp"

namespace warpwright::pack {
namespace {

using namespace runtime;

// Shapes of the problem's kind that stand for what variants rule out, the hardest first.
std::vector<Problem> awkward_shapes(const GemmProblem& problem) {
  constexpr std::array<std::int64_t, 4> shapes[] = {
      {4099, 4097, 4095, 3}, {1, 1, 1, 70001},   {3, 5, 0, 1},         {4099, 4097, 4095, 1},
      {1, 4097, 4095, 1},    {4099, 1, 4095, 1}, {4096, 4096, 4096, 1}};
  std::vector<Problem> problems;
  for (const auto& [m, n, k, batch] : shapes) {
    ww_gemm_desc desc = to_desc(problem);
    desc.m = m;
    desc.n = n;
    desc.k = k;
    desc.batch = batch;
    desc.lda = desc.ldb = desc.ldc = desc.ldd = 0;
    desc.stride_a = m * k;
    desc.stride_b = k * n;
    desc.stride_c = desc.stride_d = m * n;
    const auto alignment = [odd = m % 2](std::int64_t type) {
      return static_cast<std::int32_t>(odd != 0 ? element_bytes(type) : max_alignment);
    };
    desc.align_a = alignment(desc.type_a);
    desc.align_b = alignment(desc.type_b);
    desc.align_c = alignment(desc.type_c);
    desc.align_d = alignment(desc.type_d);
    desc.align_bias = alignment(desc.type_bias);
    problems.emplace_back(make_problem(desc));
  }
  return problems;
}

std::vector<Problem> awkward_shapes(const ConvProblem& conv) {
  const Problem problem = conv;
  std::string kind = "conv";
  for (const std::size_t index : problem.schema->kind_fields()) {
    kind += concat(" ", problem.schema->fields[index].name, "=", problem.values[index]);
  }
  const auto with = [&](const char* shape) {
    return parse_problem(kind + shape, {&problem.schema, 1});
  };
  return {
      with(" n=3 c=15 k=21 groups=3 d=9 h=70 w=333 t=2 r=3 s=19 pad_h=200 stride_w=11 dilation_d=2 "
           "align_input=4 align_filter=4 align_output_gradient=4 align_addend=4 align_result=4 "
           "align_bias=4"),
      with(" n=3 c=67 k=35 h=19 w=23 r=3 s=2")};
}

// Of a declared operation: the tuned shape with poor alignment and every number a little larger,
// as far as its rules allow, and then with every extent much larger.
std::vector<Problem> awkward_shapes(const Problem& problem) {
  if (const auto product = problem.as<GemmProblem>()) return awkward_shapes(*product);
  if (const auto conv = problem.as<ConvProblem>()) return awkward_shapes(*conv);
  std::vector<Problem> problems = {problem};
  const auto change = [&](std::size_t index, std::int64_t value) {
    Problem given = without_defaults(problems.back());
    given.values[index] = value;
    try {
      problems.push_back(resolve(given));
    } catch (const StatusError&) {
      return;  // The rules forbid it.
    }
  };
  for (const std::size_t index : problem.schema->given_fields()) {
    const Field& field = problem.schema->fields[index];
    if (field.role == WW_FIELD_ALIGNMENT) {
      for (const std::int64_t bytes : {8, 4, 2, 1}) change(index, bytes);
    } else if (!field.is_of_kind()) {
      change(index, problems.back().values[index] + 1);
    }
  }
  for (const std::size_t index : problem.schema->given_fields()) {
    const Field& field = problem.schema->fields[index];
    if (field.role == WW_FIELD_EXTENT && field.value.empty())
      change(index, 65537 + 2 * problem.values[index]);
  }
  std::ranges::reverse(problems);
  return problems;
}

}  // namespace

std::set<std::string_view> winners_and_fallbacks(const std::shared_ptr<const VariantSet>& variants,
                                                 const TuningFile& tuning) {
  std::set<std::string_view> kept;
  for (const auto& [gpu, tuned] : tuning) {
    for (const auto& [problem, winner] : tuned.winners)
      kept.insert(variants->find(winner.variant)->name);
  }
  const Selector selector(variants, tuning);
  const auto cover = [&](const Problem& problem, const DeviceInfo& device) {
    std::vector<Candidate> legal = selector.rank(problem, device, {});
    std::erase_if(legal, [](const Candidate& candidate) { return candidate.reason != nullptr; });
    const auto is_kept = [&](const Candidate& candidate) {
      return kept.contains(candidate.variant->name);
    };
    if (!legal.empty() && std::ranges::none_of(legal, is_kept)) kept.insert(legal[0].variant->name);
  };
  for (const auto& [gpu, tuned] : tuning) {
    std::set<std::string> seen;
    for (const auto& [text, winner] : tuned.winners) {
      for (const Problem& problem : awkward_shapes(parse_problem(text, variants->schemas()))) {
        if (!seen.insert(to_text(problem)).second) continue;
        cover(problem, tuned_device(gpu, tuned));
        for (const DeviceInfo& other : known_devices()) cover(problem, other);
      }
    }
  }
  return kept;
}

}  // namespace warpwright::pack
