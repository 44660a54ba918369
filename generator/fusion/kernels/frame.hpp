// What every part of a kernel starts from: its arguments, its place in the grid, and the way from
// an index to each view's address.
#pragma once

#include "generator/fusion/kernels/ir.hpp"
#include "generator/fusion/language/program.hpp"
#include "lib/fusion/form.hpp"

namespace warpwright::fusion {

// Each value is an i64.
class Frame {
 public:
  Frame(const Program& program, const LoopForm& form, std::string name);

  const Program& program;
  const LoopForm& form;
  const WordLayout places;
  ir::Writer writer;

  std::size_t view_count() const { return form.access.size(); }
  int element_bytes(std::size_t view) const { return Type{program.type_of(view)}.info().bytes; }

  ir::Value word(int index);
  ir::Value word(Word which) { return word(static_cast<int>(which)); }
  ir::Value word(std::size_t view, WordLayout::ViewWord which) {
    return word(places.view(view, which));
  }
  ir::Value extent(int dimension) { return word(places.dimension(dimension)); }
  ir::Value stride(int dimension, std::size_t view);
  // "tid.x", "ntid.y" or "ctaid.x".
  ir::Value special(std::string_view name);
  // The block's second coordinate, which the grid's y and z hold together. It may be beyond the
  // end.
  ir::Value slow_block();

  struct Division {
    ir::Value quotient, remainder;
  };
  Division divide(const ir::Value& dividend, Word divisor);

  // Each view's address at an index of the outer group, or its offset if it has no memory.
  ir::Values outer_origins(const ir::Value& index);
  // Moves them along one dimension.
  ir::Values advance(ir::Values addresses, int dimension, const ir::Value& index);
  // Moves them by an index into the dimensions from `first` up to `end`.
  ir::Values advance(const ir::Values& addresses, const ir::Value& first, const ir::Value& end,
                     const ir::Value& index);

  void barrier();

  // With `resident_threads`, ptxas takes the registers that leave room for so many on an SM.
  std::string module(int most_threads, int resident_threads = 0) const;

 private:
  Division divide(const ir::Value& dividend, const std::function<ir::Value(int)>& divisor_word);

  std::string name_;
};

}  // namespace warpwright::fusion
