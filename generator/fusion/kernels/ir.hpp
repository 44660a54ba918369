// Writes one function of LLVM IR, as text. So only the backend needs LLVM's headers, and the text
// is the cache's key.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace warpwright::fusion::ir {

class Writer;

struct Value {
  Writer* writer = nullptr;
  std::string type;
  std::string name;

  std::string typed() const { return type + " " + name; }
  // A constant of the same integer or floating-point type.
  Value like(std::int64_t value) const;
  Value like_real(double value) const;
  bool is_real() const { return type == "float" || type == "double"; }
};

using Values = std::vector<Value>;

Value binary(std::string_view instruction, const Value& a, const Value& b);
// `test` is an instruction and its predicate: "icmp ult".
Value compare(std::string_view test, const Value& a, const Value& b);
Value select(const Value& condition, const Value& a, const Value& b);
// Does nothing if the value has that type.
Value cast(std::string_view instruction, const Value& value, const std::string& type);

// For indices and addresses, which are signed.
#define WW_IR_OPERATOR(symbol, function, instruction)            \
  inline Value operator symbol(const Value& a, const Value& b) { \
    return function(instruction, a, b);                          \
  }                                                              \
  inline Value operator symbol(const Value& a, std::int64_t b) { \
    return function(instruction, a, a.like(b));                  \
  }
WW_IR_OPERATOR(+, binary, "add")
WW_IR_OPERATOR(-, binary, "sub")
WW_IR_OPERATOR(*, binary, "mul")
WW_IR_OPERATOR(&, binary, "and")
WW_IR_OPERATOR(|, binary, "or")
WW_IR_OPERATOR(^, binary, "xor")
WW_IR_OPERATOR(<<, binary, "shl")
WW_IR_OPERATOR(>>, binary, "lshr")
WW_IR_OPERATOR(<, compare, "icmp slt")
WW_IR_OPERATOR(==, compare, "icmp eq")
#undef WW_IR_OPERATOR

inline Value minimum(const Value& a, const Value& b) { return select(a < b, a, b); }

// A vector of one element is that element.
std::string vector_type(const std::string& element, int width);
Value pack(const Values& elements);
Values unpack(const Value& vector, const std::string& element, int width);

enum class Space : std::uint8_t { global = 1, shared = 3 };

// Addresses are i64 in both spaces.
Value load(Space space, const Value& address, const std::string& type, int alignment);
void store(Space space, const Value& address, const Value& value, int alignment);

// A mutable value, which the optimiser keeps in registers.
class Variable {
 public:
  explicit Variable(const Value& initial);

  Value get() const;
  void set(const Value& value) const;

 private:
  Value slot_;  // Its type is that of the content.
};

Values values_of(const std::vector<Variable>& variables);

class Writer {
 public:
  using Body = std::function<void()>;

  Value constant(std::int64_t value, const std::string& type = "i64");
  Value emit(const std::string& type, std::string_view instruction);
  void emit(std::string_view instruction);

  // Declares the function too.
  Value call(const std::string& type, std::string_view function, const Values& arguments);
  // PTX with the operands $0, $1 and so on, of which the first is the result unless that is "void".
  // Such a statement without a result stays in order with memory accesses.
  Value assembly(const std::string& type, std::string_view text, const Values& arguments);
  // The address of a block's own array. With 0 bytes, that of its dynamic shared memory.
  Value shared_array(int bytes);

  void when(const Value& condition, const Body& body, const Body& otherwise = nullptr);
  void repeat(const std::function<Value()>& condition, const Body& body);
  // for (index = first; index < end; index += step)
  void count(const Value& first, const Value& end, const Value& step,
             const std::function<void(const Value&)>& body);
  void leave();

  // A module with the function `name`, and `metadata` after it.
  std::string module(std::string_view name, std::string_view parameters,
                     std::string_view metadata) const;

 private:
  friend class Variable;

  std::string fresh(std::string_view prefix);
  void start_block(const std::string& label);

  std::set<std::string> declarations_;
  std::string slots_;
  std::string body_;
  int names_ = 0;
};

}  // namespace warpwright::fusion::ir
