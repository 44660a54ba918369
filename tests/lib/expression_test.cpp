#include <random>

#include "lib/expression/lanes.hpp"
#include "lib/expression/parser.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

NodeId parse(std::string_view text, Graph& graph) {
  return parse_expression(
      text, graph, [&](std::string_view name) { return gemm_schema().find_node(name, graph); });
}

// With m, n and k as given, by the graph's evaluator; the compiled program must agree.
std::int64_t value_of(std::string_view text, std::array<std::int64_t, 3> inputs = {10, -7, 0}) {
  Graph graph;
  NodeId result = parse(text, graph);
  std::vector<std::int64_t> values(graph.size());
  graph.evaluate(inputs, values);
  const std::int64_t value = values[result];
  const std::string code = Program::compile(graph, {&result, 1});
  static Program::Slots slots;
  EXPECT_TRUE(Program(code).run(inputs, slots));
  EXPECT_EQ(slots[result], value) << text;
  return value;
}

TEST(Expression, AProgramStopsIfItsConditionFails) {
  Graph graph;
  NodeId result = parse("(m + n) * (m - k)", graph);
  const std::string code = Program::compile(graph, {&result, 1}, parse("m + n > k", graph));
  const Program program(code);
  const auto values = std::make_unique_for_overwrite<Program::Slots>();
  EXPECT_FALSE(program.run(std::array<std::int64_t, 3>{1, 2, 3}, *values));
  ASSERT_TRUE(program.run(std::array<std::int64_t, 3>{5, 2, 3}, *values));
  EXPECT_EQ((*values)[result], 14);
}

TEST(Expression, FollowsC) {
  const std::pair<const char*, std::int64_t> cases[] = {{"1 + 2 * m", 21},
                                                        {"m - 3 - 2", 5},
                                                        {"1 << 2 + 1", 8},
                                                        {"n / 2", -3},
                                                        {"n % 2", -1},
                                                        {"n >> 1", -4},
                                                        {"m & 6 | 1 ^ 8", 11},
                                                        {"m > n == 1", 1},
                                                        {"m >= 10 && m <= 10", 1},
                                                        {"k || m && 2", 1},
                                                        {"m && 1", 1},
                                                        {"!m + !k - -1", 2},
                                                        {"k ? 1 : m ? 2 : 3", 2},
                                                        {"0x1F != 31", 0},
                                                        {"min(m, 3, n) + max(k, 4)", -3},
                                                        {"ceil_div(m, 4)", 3},
                                                        {"ceil_div(n, 4)", -1},
                                                        {"ceil_div(m, 3)", 4},
                                                        {"ceil_div(n, -2)", 4},
                                                        {"round_up(m, 8)", 16},
                                                        {"ceil_log2(m) + ceil_log2(1)", 4},
                                                        {"gcd(m, 15) + gcd(n, 7)", 5},
                                                        {"size_of(bf16)", 2},
                                                        {"size_of(m - 6)", 1},
                                                        {"bits_of(u64) + size_of(n)", 64},
                                                        {"f32_split + gelu + per_row", 13}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(value_of(text), expected) << text;
}

TEST(Expression, NeverTrapsOrWraps) {
  const std::array<std::int64_t, 3> extremes = {INT64_MAX, INT64_MIN, 0};
  const std::pair<const char*, std::int64_t> cases[] = {{"m / k + m % k + ceil_div(m, k)", 0},
                                                        {"m + 1", INT64_MAX},
                                                        {"n - 1", INT64_MIN},
                                                        {"m * n", INT64_MIN},
                                                        {"n / -1", INT64_MAX},
                                                        {"n % -1", 0},
                                                        {"1 << 64", INT64_MAX},
                                                        {"m >> 100", 0},
                                                        {"ceil_div(m, 2)", std::int64_t{1} << 62},
                                                        {"-n", INT64_MAX}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(value_of(text, extremes), expected) << text;
}

std::string random_expression(std::mt19937& random, int depth) {
  static const char* const leaves[] = {"m", "n", "k", "0", "1", "2", "3", "64"};
  static const char* const infixes[] = {"+", "-", "*", "/",  "%",  "<<", ">>", "&",
                                        "|", "^", "<", ">=", "==", "!=", "&&", "||"};
  static const char* const functions[] = {"min(", "max(", "ceil_div(", "round_up("};
  if (depth == 0) return leaves[random() % std::size(leaves)];
  const std::string a = random_expression(random, depth - 1);
  const std::string b = random_expression(random, static_cast<int>(random() % depth));
  const auto form = random() % 8;
  if (form == 0) return "(" + a + " ? " + b + " : " + random_expression(random, 0) + ")";
  if (form <= 2) return functions[random() % std::size(functions)] + a + ", " + b + ")";
  return "(" + a + infixes[random() % std::size(infixes)] + b + ")";
}

// With numbers for the names, everything folds and nothing is simplified.
TEST(Expression, SimplifyingKeepsTheValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::string text = random_expression(random, 3);
    const std::array<std::int64_t, 3> inputs = {
        std::int64_t(random() % 300), -std::int64_t(random() % 9), std::int64_t(random() % 3)};
    Graph graph;
    const NodeId folded = parse_expression(text, graph, [&](std::string_view name) {
      return graph.constant(inputs[std::string_view("mnk").find(name)]);
    });
    ASSERT_EQ(graph.constant_value(folded), value_of(text, inputs)) << text;
  }
}

using Triple = std::array<std::int64_t, 3>;

// The value for each m, n and k, unless the lanes decline.
std::optional<std::vector<std::int64_t>> in_lanes(std::string_view text,
                                                  const std::vector<Triple>& inputs) {
  Graph graph;
  NodeId result = parse(text, graph);
  const std::string code = Program::compile(graph, {&result, 1});
  const auto values = std::make_unique_for_overwrite<Program::Slots>();
  std::vector<std::uint32_t> slots(3 * inputs.size());
  std::iota(slots.begin(), slots.end(), 0);
  for (const std::uint32_t slot : slots) (*values)[slot] = inputs[slot / 3][slot % 3];
  std::vector<Words::Word> rows(inputs.size());
  std::iota(rows.begin(), rows.end(), 0);
  Lanes lanes;
  if (!lanes.run(Program(code), {*values, 3, Words(Words::encode(slots)), {}}, rows))
    return std::nullopt;
  return std::vector<std::int64_t>(lanes[result], lanes[result] + rows.size());
}

TEST(Expression, LanesAreExactOrDecline) {
  if (!in_lanes("m", {{1, 2, 3}})) GTEST_SKIP() << "this CPU has no vectors";
  std::mt19937 random(1);
  int answered = 0, declined = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string text = random_expression(random, 3);
    std::vector<Triple> inputs(1 + trial % Lanes::most);
    std::vector<std::int64_t> expected;
    for (Triple& each : inputs) {
      const auto m = static_cast<std::int64_t>(random() % 300 << trial % 50);
      each = {m + std::int64_t(random() % 3), 4 - std::int64_t(random() % 12),
              std::int64_t(random() % 3)};
      expected.push_back(value_of(text, each));
    }
    const auto values = in_lanes(text, inputs);
    ++(values ? answered : declined);
    ASSERT_EQ(values.value_or(expected), expected) << text;
  }
  EXPECT_GT(answered, 2000);
  EXPECT_GT(declined, 100);
}

TEST(Expression, LanesDivideExactlyUpToTheirLimit) {
  if (!in_lanes("m", {{1, 2, 3}})) GTEST_SKIP() << "this CPU has no vectors";
  constexpr std::int64_t limit = std::int64_t{1} << 52;
  for (const std::int64_t n : {2, 3, -7, 60000, (1 << 24) - 1, INT32_MAX}) {
    const std::int64_t multiple = (limit - 2) / n * n;
    for (const std::int64_t m : {multiple - 1, multiple, multiple + 1, 1 - multiple, limit - 1}) {
      for (const char* text : {"m / n", "m % n", "ceil_div(m, n)"})
        EXPECT_EQ(in_lanes(text, {{m, n, 0}}), std::vector{value_of(text, {m, n, 0})}) << text << m;
    }
  }
  EXPECT_FALSE(in_lanes("m / n", {{limit, 3, 0}}));
  EXPECT_FALSE(in_lanes("(m * m + 1) % n", {{1 << 27, 2, 0}}));
}

TEST(Expression, ErrorsGiveTheCauseAndTheColumn) {
  const std::pair<std::string, const char*> cases[] = {
      {"m + tils", "unknown name 'tils' at column 5"},
      {"m +", "expected a number, a name or '(' at column 4"},
      {"(m", "expected ')'"},
      {"m n", "expected an operator at column 3"},
      {"m ? 1", "expected ':'"},
      {"2 * alpha", "known only at run time"},
      {"1.5", "expected an operator"},
      {"sqrt(m)", "unknown function 'sqrt'"},
      {"ceil_div(m)", "expected ','"},
      {"99999999999999999999", "not a 64-bit integer"},
      {std::string(100000, '('), "too deeply nested"},
      {std::string(100000, '-'), "too deeply nested"}};
  for (const auto& bad : cases)
    EXPECT_THAT(failure_of([&] { value_of(bad.first); }), HasSubstr(bad.second));
}

}  // namespace
}  // namespace warpwright::runtime
