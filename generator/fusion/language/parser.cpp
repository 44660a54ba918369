#include "generator/fusion/language/parser.hpp"

#include <charconv>
#include <limits>
#include <numbers>

#include "generator/fusion/language/functions.hpp"
#include "generator/fusion/language/lexer.hpp"
#include "support/text.hpp"

namespace warpwright::fusion {
namespace {

constexpr std::size_t max_characters = 65536;
constexpr int max_depth = 100;
constexpr std::string_view default_output = "out";

struct Infix {
  std::string_view symbol;
  int precedence;
  Op op;
  bool swaps = false;
  std::string_view function = {};  // If it stands for one.
};

constexpr int comparison = 1;
constexpr Infix infixes[] = {
    {"<", comparison, Op::less},
    {"<=", comparison, Op::less_equal},
    {">", comparison, Op::less, true},
    {">=", comparison, Op::less_equal, true},
    {"==", comparison, Op::equal},
    {"!=", comparison, Op::not_equal},
    {"|", 2, Op::bit_or},
    {"^", 3, Op::bit_xor},
    {"&", 4, Op::bit_and},
    {"<<", 5, Op::shift_left},
    {">>", 5, Op::shift_right},
    {"+", 6, Op::add},
    {"-", 6, Op::subtract},
    {"*", 7, Op::multiply},
    {"/", 7, Op::divide},
    {"//", 7, Op::quotient, false, "floor_divide"},
    {"%", 7, Op::remainder, false, "mod"},
};

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const std::string near = closest(word, known);
  return near.empty() ? "" : "; did you mean '" + near + "'?";
}

// Reads the user's text, or else the definition of a function that it calls.
class Parser {
 public:
  Parser(Graph& graph, std::string_view text, const Arguments* call = nullptr)
      : graph_(graph), tokens_(tokenize(text)), place_(text.data()), call_(call) {
    for (std::size_t index = 0; call != nullptr && index < call->values.size(); ++index) {
      names_[std::string_view("abc").substr(index, 1)] = call->values[index];
    }
  }

  // Where the latest Rejection belongs.
  const char* place() const { return place_; }
  bool mentions(std::string_view name) const { return names_.contains(name); }

  // Gives the value of the last.
  NodeId statements() {
    NodeId value = -1;
    for (skip_separators(); peek().kind != Token::Kind::end; skip_separators()) {
      value = statement();
      if (!at_separator() && peek().kind != Token::Kind::end) unexpected("an operator");
    }
    return value;
  }

 private:
  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return blame(tokens_[next_++]); }
  const Token& blame(const Token& token) {
    place_ = token.text.data();
    return token;
  }
  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    take();
    return true;
  }
  void expect(std::string_view text) {
    if (!accept(text)) unexpected(runtime::concat("'", text, "'"));
  }
  [[noreturn]] void unexpected(std::string_view wanted) {
    const Token& found = blame(peek());
    const bool at_end = found.kind == Token::Kind::end || found.text == "\n";
    reject("expected ", wanted, ", but found ",
           at_end ? "the end" : runtime::concat("'", found.text, "'"));
  }
  bool at_separator() const { return peek().text == ";" || peek().text == "\n"; }
  void skip_separators() {
    while (at_separator()) take();
  }
  bool at_assignment() const { return peek().kind == Token::Kind::name && peek(1).text == "="; }

  std::optional<int> find_operand(std::string_view name) const {
    const auto& operands = graph_.operands();
    const auto found = std::ranges::find(operands, name, &Declaration::name);
    if (call_ != nullptr || found == operands.end()) return std::nullopt;
    return static_cast<int>(found - operands.begin());
  }

  NodeId statement() {
    const Token& first = blame(peek());
    const bool is_assignment = at_assignment();
    const std::string_view name = is_assignment ? first.text : default_output;
    if (is_assignment) next_ += 2;
    const std::optional<int> target = find_operand(name);
    if (target && graph_.operands()[*target].kind != WW_OPERAND_TENSOR) {
      reject("'", name, "' is a scalar, and cannot be assigned to");
    }
    if (target && peek().text == "scatter" && peek(1).text == "(") {
      const Token& call = take();
      const Arguments arguments = call_arguments();
      blame(call);
      scatter(graph_, *target, arguments);
      return names_[name] = scattered;
    }
    NodeId value = expression();
    blame(first);
    if (!is_assignment && !target && call_ == nullptr) {
      reject("this value goes nowhere: assign it to a tensor, or name one '", name, "'");
    }
    if (target) {
      const ww_type type = graph_.operands()[*target].type;
      const NodeId stored = type != any_type ? graph_.cast(value, type) : value;
      // The store itself rounds to 16 bits.
      graph_.store({.operand = *target, .is_output = true},
                   {Type{type}.is_half() ? value : stored});
      value = stored;
    }
    return names_[name] = value;
  }

  NodeId expression(int least_precedence = comparison) {
    NodeId left = unary();
    for (bool compared = false;;) {
      const auto* infix = std::ranges::find(infixes, peek().text, &Infix::symbol);
      if (infix == std::end(infixes) || infix->precedence < least_precedence) return left;
      const Token& symbol = take();
      if (compared) reject("comparisons cannot be chained; write (a < b) & (b < c)");
      NodeId right = expression(infix->precedence + 1);
      blame(symbol);
      if (infix->swaps) std::swap(left, right);
      compared = infix->precedence == comparison;
      if (!infix->function.empty()) {
        left = apply(*find_function(infix->function), {{left, right}});
      } else {
        left = compared ? graph_.compare(infix->op, left, right)
                        : graph_.binary(infix->op, left, right);
      }
    }
  }

  NodeId unary() {
    const Token& first = blame(peek());
    if (++depth_ > max_depth) {
      reject("an expression nests at most ", max_depth, " deep; assign a part of it to a name");
    }
    NodeId value = 0;
    if (accept("-") || accept("+") || accept("~")) {
      value = unary();
      blame(first);
      if (first.text != "+")
        value = first.text == "-" ? graph_.negate(value) : graph_.invert(value);
    } else {
      value = primary();
      if (const Token& symbol = peek(); accept("**")) {
        const NodeId exponent = unary();
        blame(symbol);
        value = graph_.binary(Op::power, value, exponent);
      }
    }
    --depth_;
    return value;
  }

  NodeId primary() {
    if (accept("(")) {
      const NodeId value = expression();
      expect(")");
      return value;
    }
    if (peek().kind == Token::Kind::number) return number(take().text);
    if (peek().kind != Token::Kind::name) unexpected("a value");
    const Token& name = take();
    if (peek().text != "(") return variable(name.text);
    const Function& function = callee(name.text);
    Arguments arguments = call_arguments();
    blame(name);
    return apply(function, std::move(arguments));
  }

  NodeId number(std::string_view text) {
    const bool is_hexadecimal = text.starts_with("0x");
    const auto check = [&](std::from_chars_result result) {
      if (result.ptr != text.end() || result.ec == std::errc::invalid_argument) {
        reject("'", text, "' is not a number");
      }
      if (result.ec != std::errc()) reject(text, " does not fit in 64 bits");
    };
    if (!is_hexadecimal && text.find_first_of(".eE") != std::string_view::npos) {
      double value = 0;
      check(std::from_chars(text.begin(), text.end(), value));
      return graph_.real(value);
    }
    std::uint64_t bits = 0;
    check(std::from_chars(text.begin() + (is_hexadecimal ? 2 : 0), text.end(), bits,
                          is_hexadecimal ? 16 : 10));
    const auto value = static_cast<std::int64_t>(bits);
    if (value >= 0) return graph_.integer(value);
    return graph_.add({.op = Op::constant, .type = {WW_TYPE_U64}, .immediate = value});
  }

  NodeId variable(std::string_view name) {
    if (const auto found = names_.find(name); found != names_.end()) {
      if (found->second == scattered) reject("'", name, "' cannot be read after a scatter to it");
      return found->second;
    }
    if (const auto operand = find_operand(name)) return names_[name] = graph_.operand(*operand);
    if (name == "inf") return graph_.real(std::numeric_limits<double>::infinity());
    if (name == "nan") return graph_.real(std::numeric_limits<double>::quiet_NaN());
    if (name == "pi") return graph_.real(std::numbers::pi);
    if (name == "True" || name == "False") {
      return graph_.add({.op = Op::constant, .immediate = name == "True" ? 1 : 0});
    }
    std::vector<std::string> known;
    for (const auto& operand : graph_.operands()) known.push_back(operand.name);
    for (const auto& [assigned, value] : names_) known.emplace_back(assigned);
    reject("'", name, "' is neither an operand nor assigned before", suggestion(name, known));
  }

  const Function& callee(std::string_view name) const {
    const Function* function = find_function(name);
    if (function != nullptr && (call_ != nullptr || !name.starts_with('_'))) return *function;
    if (name == "scatter") reject("scatter must be all that is assigned to an output");
    std::vector<std::string> known;
    for (const Function& other : functions()) {
      if (!other.name.starts_with('_')) known.emplace_back(other.name);
    }
    reject("there is no function '", name, "'", suggestion(name, known));
  }

  Arguments call_arguments() {
    Arguments arguments;
    expect("(");
    while (!accept(")")) {
      const std::string_view word = peek().text;
      const TypeInfo* type = find_type(word);
      if (at_assignment()) {
        keyword_argument(arguments);
      } else if (type != nullptr && peek(1).text != "(" && !mentions(word) && !find_operand(word)) {
        take();
        arguments.type = type->code;
      } else {
        arguments.values.push_back(expression());
      }
      if (peek().text != ")" && !accept(",")) unexpected("',' or ')'");
    }
    return arguments;
  }

  void keyword_argument(Arguments& arguments) {
    const std::string_view keyword = take().text;
    ++next_;
    if (keyword == "axis") {
      arguments.axes = axes();
    } else if (keyword == "bits") {
      arguments.bits = small_integer();
    } else if (keyword == "ddof" || keyword == "decimals") {
      if (arguments.option) reject("a call takes at most one of ddof and decimals");
      arguments.option = {keyword, expression()};
    } else if (keyword == "keepdims") {
      if (!accept("True")) reject("a reduction always keeps its axes; its output may omit them");
    } else {
      reject("there is no keyword '", keyword,
             "'; there are axis, bits, ddof, decimals and keepdims");
    }
  }

  std::vector<int> axes() {
    if (accept("None")) return {};
    if (!accept("(")) return {small_integer()};
    std::vector<int> list;
    do {
      list.push_back(small_integer());
    } while (accept(",") && peek().text != ")");
    expect(")");
    return list;
  }

  int small_integer() {
    const Token& first = peek();
    const auto value = graph_.integer_literal(unary());
    blame(first);
    if (!value || *value < -WW_MAX_RANK || *value >= WW_MAX_RANK) {
      reject("expected an integer literal from ", -WW_MAX_RANK, " to ", WW_MAX_RANK - 1);
    }
    return static_cast<int>(*value);
  }

  NodeId apply(const Function& function, Arguments arguments) {
    if (call_ != nullptr && function.takes == Takes::axes) arguments.axes = call_->axes;
    check_arguments(graph_, function, arguments);
    if (function.build != nullptr) return function.build(graph_, function, arguments);
    return Parser(graph_, function.definition, &arguments).statements();
  }

  static constexpr NodeId scattered = -1;

  Graph& graph_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  const char* place_;
  const Arguments* call_;
  std::map<std::string_view, NodeId> names_;
  int depth_ = 0;
};

}  // namespace

Program parse(std::string_view text, std::vector<Declaration> operands, UnusedOperands unused) {
  if (text.size() > max_characters) {
    runtime::fail(WW_ERROR_INVALID_ARGUMENT, "the expression has ", text.size(),
                  " characters, but at most ", max_characters, " are allowed");
  }
  Graph graph(std::move(operands));
  Parser parser(graph, text);
  try {
    parser.statements();
  } catch (const Rejection& rejection) {
    runtime::fail(WW_ERROR_INVALID_ARGUMENT, point_at(text, parser.place(), rejection.message));
  }
  for (const Declaration& operand : graph.operands()) {
    if (unused == UnusedOperands::refused && !parser.mentions(operand.name)) {
      runtime::fail(WW_ERROR_INVALID_ARGUMENT, "the expression neither reads nor assigns to '",
                    operand.name, "'");
    }
  }
  return std::move(graph).finish();
}

}  // namespace warpwright::fusion
