// All that the runtime knows of an expression: enough to check shapes and scalars and to launch
// its kernels. The compiler writes it, and it travels as text.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/fusion/types.hpp"

namespace warpwright::fusion {

inline constexpr std::size_t max_operands = 64;
inline constexpr std::size_t max_views = 64;

using Mask = std::uint64_t;  // A set of views, reductions, passes or axes.

constexpr Mask bit(std::size_t index) { return Mask{1} << index; }

// Throws StatusError, with `name` in the message, if it has none that is valid.
const TypeInfo& type_of(const ww_tensor& tensor, std::string_view name);

// An operand's name and kind. As text it is "x:f16", "y:any", "alpha:float" or "count:int".
struct Declaration {
  std::string name;
  ww_operand_kind kind = WW_OPERAND_TENSOR;
  ww_type type = any_type;

  std::string text() const;
  bool accepts(const ww_operand& operand) const;
};

// Throws StatusError unless these could be the operands of an expression.
std::vector<Declaration> declare(std::span<const ww_operand> operands);
std::string to_text(std::span<const Declaration> declarations);
std::vector<Declaration> parse_declarations(std::string_view text);

struct Signature {
  // What a kernel walks over with strides. The last three kinds have no memory: their value is
  // their offset, and so they are sorted and merged along with the tensors.
  struct View {
    enum class Kind : std::uint8_t {
      plain,
      table,       // `axis` is indexed, by `partner` if that is an operand, else by any value.
      indices,     // Placed where `axis` of the table `partner` is.
      expanded,    // With a new `axis`.
      coordinate,  // The index along `axis`; of the expanded `partner` if there is one.
      serial,      // The element's row-major position in the whole shape.
      position,    // The same among the reduced axes.
    };

    Kind kind = Kind::plain;
    int operand = -1;
    int partner = -1;
    int axis = 0;
    bool is_output = false;

    bool has_memory() const { return kind < Kind::coordinate; }
    bool operator==(const View&) const = default;
  };

  // What a value is made of, without looking into its reductions.
  struct Uses {
    Mask views = 0;
    Mask reductions = 0;
  };

  struct Reduction {
    Uses uses;
    std::vector<int> axes;  // None: all.
    int pass = 0;           // It needs the results of the passes before.
    int state_bytes = 0;
    bool needs_elements = false;
  };

  struct Output {
    Uses uses;
    int view = 0;
    ww_type type = any_type;  // Of the value, before it is converted for the tensor.
  };

  // Arithmetic on integer scalars and literals, which the host repeats to see whether it fits.
  struct ScalarStep {
    enum Kind : std::uint8_t {
      constant,
      scalar,
      add,
      subtract,
      multiply,
      quotient,
      remainder,
      power,
      bit_and,
      bit_or,
      bit_xor,
      less,
      select,
    };

    Kind kind = constant;
    std::int64_t value = 0;      // The constant, or the scalar's place among the operands.
    std::vector<int> arguments;  // Earlier steps.
  };

  struct ScalarLimit {
    int step = 0;
    ww_type type = WW_TYPE_I64;  // That the step's value must fit in.

    bool operator==(const ScalarLimit&) const = default;
  };

  // What a launch must know of the reductions.
  struct Rounds {
    int passes = 0;
    int state_bytes = 0;  // Of all.
  };

  std::vector<Declaration> operands;
  std::vector<View> views;
  std::vector<Reduction> reductions;
  std::vector<Output> outputs;
  int weight = 0;  // Roughly the instructions for one element.
  std::vector<ScalarStep> scalar_steps;
  std::vector<ScalarLimit> scalar_limits;
  Rounds online;  // Of an online form, if that has fewer passes.

  int passes() const;
  Rounds rounds() const;

  std::string text() const;
  static Signature parse(std::string_view text);
};

}  // namespace warpwright::fusion
