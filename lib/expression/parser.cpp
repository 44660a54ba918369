#include "lib/expression/parser.hpp"

#include <charconv>

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

struct Infix {
  std::string_view text;
  int precedence;
  Operation operation;
  bool swapped = false;
};

// An operator comes before any other that is a prefix of it.
constexpr Infix infixes[] = {
    {"*", 10, Operation::multiply},   {"+", 9, Operation::add},
    {"||", 1, Operation::logical_or}, {"&&", 2, Operation::logical_and},
    {"==", 6, Operation::equal},      {"!=", 6, Operation::not_equal},
    {"<<", 8, Operation::shift_left}, {">>", 8, Operation::shift_right},
    {"<=", 7, Operation::less_equal}, {">=", 7, Operation::less_equal, true},
    {"<", 7, Operation::less},        {">", 7, Operation::less, true},
    {"-", 9, Operation::subtract},    {"/", 10, Operation::divide},
    {"%", 10, Operation::remainder},  {"|", 3, Operation::bit_or},
    {"^", 4, Operation::bit_xor},     {"&", 5, Operation::bit_and},
};

constexpr int least_arithmetic = 7;  // The precedence of "<".

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return is_digit(letter) || letter == '_' || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

class Parser {
 public:
  Parser(std::string_view text, Graph& graph, const NameResolver& resolve)
      : text_(text), graph_(graph), resolve_(resolve) {}

  NodeId whole() {
    const NodeId result = conditional();
    if (!rest().empty()) reject("expected an operator");
    return result;
  }

 private:
  static constexpr int max_depth = 200;

  [[noreturn]] void reject(const std::string& cause) const {
    fail(WW_ERROR_BAD_FILE, cause, " at column ", position_ + 1, " of \"", text_, "\"");
  }

  std::string_view rest() {
    while (position_ < text_.size() && (text_[position_] == ' ' || text_[position_] == '\n')) {
      ++position_;
    }
    return text_.substr(position_);
  }

  bool accept(char token) {
    if (!rest().starts_with(token)) return false;
    ++position_;
    return true;
  }

  void expect(char token) {
    if (!accept(token)) reject(concat("expected '", std::string(1, token), "'"));
  }

  template <typename Parse>
  NodeId nested(Parse parse) {
    if (++depth_ > max_depth) reject("too deeply nested");
    const NodeId result = (this->*parse)();
    --depth_;
    return result;
  }

  NodeId inner() { return nested(&Parser::conditional); }

  NodeId conditional() {
    const NodeId condition = binary(1);
    if (!accept('?')) return condition;
    const NodeId chosen = inner();
    expect(':');
    return graph_.apply(Operation::select, condition, chosen, inner());
  }

  const Infix* next_infix() {
    const std::string_view ahead = rest();
    if (ahead.empty() || ahead[0] == ')' || ahead[0] == ',') return nullptr;
    for (const Infix& infix : infixes) {
      if (ahead[0] == infix.text[0] && ahead.starts_with(infix.text)) return &infix;
    }
    return nullptr;
  }

  bool is_opaque(NodeId id) const {
    return opaque_index(graph_.constant_value(id).value_or(0)).has_value();
  }

  NodeId binary(int least_precedence) {
    NodeId left = unary();
    while (const Infix* infix = next_infix()) {
      if (infix->precedence < least_precedence) break;
      position_ += infix->text.size();
      const NodeId right = binary(infix->precedence + 1);
      if (infix->precedence >= least_arithmetic && (is_opaque(left) || is_opaque(right))) {
        reject("a pointer or a scalar is known only at run time, so it can only be passed on");
      }
      left = infix->swapped ? graph_.apply(infix->operation, right, left)
                            : graph_.apply(infix->operation, left, right);
    }
    return left;
  }

  NodeId unary() {
    const bool logical = accept('!');
    if (logical || accept('-')) {
      const NodeId zero = graph_.constant(0);
      return graph_.apply(logical ? Operation::equal : Operation::subtract, zero,
                          nested(&Parser::unary));
    }
    if (accept('(')) {
      const NodeId result = inner();
      expect(')');
      return result;
    }
    const std::size_t start = position_;
    while (position_ < text_.size() && is_word_letter(text_[position_])) ++position_;
    const std::string_view word = text_.substr(start, position_ - start);
    if (word.empty()) reject("expected a number, a name or '('");
    if (is_digit(word[0])) return number(word);
    if (accept('(')) return call(word);
    if (const auto node = resolve_(word)) return *node;
    position_ = start;
    reject(concat("unknown name '", word, "'"));
  }

  NodeId number(std::string_view word) {
    const bool hexadecimal = word.starts_with("0x");
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(word.begin() + (hexadecimal ? 2 : 0), word.end(),
                                              value, hexadecimal ? 16 : 10);
    if (error != std::errc() || end != word.end()) {
      position_ -= word.size();
      reject(concat("'", word, "' is not a 64-bit integer"));
    }
    return graph_.constant(value);
  }

  NodeId call(std::string_view name) {
    NodeId result = inner();
    if (name == "min" || name == "max") {
      const Operation operation = name == "min" ? Operation::min : Operation::max;
      while (accept(',')) result = graph_.apply(operation, result, inner());
    } else if (name == "ceil_div" || name == "round_up") {
      expect(',');
      const NodeId divisor = inner();
      result = graph_.apply(Operation::ceil_div, result, divisor);
      if (name == "round_up") result = graph_.apply(Operation::multiply, result, divisor);
    } else if (name == "gcd") {
      expect(',');
      result = graph_.apply(Operation::gcd, result, inner());
    } else if (name == "ceil_log2") {
      result = graph_.apply(Operation::ceil_log2, result);
    } else if (name == "size_of" || name == "bits_of") {
      result = graph_.apply(name == "size_of" ? Operation::size_of : Operation::bits_of, result);
    } else {
      reject(concat("unknown function '", name, "'"));
    }
    expect(')');
    return result;
  }

  std::string_view text_;
  Graph& graph_;
  const NameResolver& resolve_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace

NodeId parse_expression(std::string_view text, Graph& graph, const NameResolver& resolve) {
  return Parser(text, graph, resolve).whole();
}

}  // namespace warpwright::runtime
