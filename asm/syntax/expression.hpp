// Integer expressions, with C's operators and precedence, in 64 bits.
#pragma once

#include "asm/syntax/names.hpp"
#include "asm/syntax/scanner.hpp"

namespace warpwright::sass {

class ExpressionParser {
 public:
  // Without `names`, an expression holds only literals.
  ExpressionParser(Scanner& scanner, Names* names) : scanner_(scanner), names_(names) {}

  int64_t expression();
  int64_t product();  // Stops at '+', '-' and the weaker operators.
  // Fails unless it lies in [low, high]. `what` names it in the error.
  int64_t bounded(int64_t low, int64_t high, std::string_view what);
  int64_t add(int64_t left, int64_t right, const Place& where);  // Fails on overflow.

  bool saw_hexadecimal() const { return saw_hexadecimal_; }

 private:
  int64_t binary(int weakest);
  int64_t apply(char operation, int64_t left, int64_t right, const Place& where);
  int64_t unary();
  int64_t literal();
  int64_t named();

  Scanner& scanner_;
  Names* names_;
  int depth_ = 0;
  bool saw_hexadecimal_ = false;
};

}  // namespace warpwright::sass
