#include "generator/fusion/kernels/frame.hpp"

#include <fmt/core.h>

namespace warpwright::fusion {

using ir::Value;
using ir::Values;

Frame::Frame(const Program& program, const LoopForm& form, std::string name)
    : program(program), form(form), places(program.signature), name_(std::move(name)) {}

// The parameter is read by inline PTX: LLVM copies one to local memory unless it can follow every
// use of its address.
Value Frame::word(int index) {
  return writer.assembly("i64", fmt::format("ld.param.u64 $0, [{}_param_0+{}];", name_, 8 * index),
                         {});
}

Value Frame::stride(int dimension, std::size_t view) {
  const Access access = form.access[view];
  if (dimension == 0 && !has_outer_packets(form.schedule)) {  // Packets lie along it.
    if (access == Access::uniform) return writer.constant(0);
    if (access == Access::vector || access == Access::staged) {
      return writer.constant(program.signature.views[view].has_memory() ? element_bytes(view) : 1);
    }
  }
  return word(places.dimension(dimension) + WordLayout::divisor_words + static_cast<int>(view));
}

Value Frame::special(std::string_view name) {
  const Value value = writer.call("i32", fmt::format("llvm.nvvm.read.ptx.sreg.{}", name), {});
  return ir::cast("zext", value, "i64");
}

Value Frame::slow_block() { return special("ctaid.z") * special("nctaid.y") + special("ctaid.y"); }

Frame::Division Frame::divide(const Value& dividend, Word divisor) {
  return divide(dividend, [&](int part) { return word(static_cast<int>(divisor) + part); });
}

Frame::Division Frame::divide(const Value& dividend,
                              const std::function<Value(int)>& divisor_word) {
  const Value high = writer.call("i64", "llvm.nvvm.mulhi.ull", {dividend, divisor_word(1)});
  const Value quotient = (dividend + high) >> divisor_word(2);
  return {quotient, dividend - quotient * divisor_word(0)};
}

Values Frame::outer_origins(const Value& index) {
  Values origins;
  for (std::size_t view = 0; view < view_count(); ++view) {
    origins.push_back(word(view, WordLayout::address));
  }
  const std::vector<ir::Variable> addresses(origins.begin(), origins.end());
  writer.when(writer.constant(1) < word(Word::outer_count), [&] {
    const Values moved = advance(origins, word(Word::inner_rank), word(Word::rank), index);
    for (std::size_t view = 0; view < view_count(); ++view) addresses[view].set(moved[view]);
  });
  return values_of(addresses);
}

Values Frame::advance(Values addresses, int dimension, const Value& index) {
  for (std::size_t view = 0; view < view_count(); ++view) {
    addresses[view] = addresses[view] + index * stride(dimension, view);
  }
  return addresses;
}

Values Frame::advance(const Values& addresses, const Value& first, const Value& end,
                      const Value& index) {
  const Value table = writer.assembly("i64", fmt::format("mov.u64 $0, {}_param_0;", name_), {});
  const auto dimension_word = [&](const Value& dimension, int part) {
    return writer.assembly(
        "i64", fmt::format("ld.param.u64 $0, [$1+{}];", 8 * (places.dimension(0) + part)),
        {table + dimension * (8 * places.dimension_words())});
  };
  const std::vector<ir::Variable> moved(addresses.begin(), addresses.end());
  const auto move = [&](const Value& dimension, const Value& coordinate) {
    for (std::size_t view = 0; view < view_count(); ++view) {
      const int part = WordLayout::divisor_words + static_cast<int>(view);
      moved[view].set(moved[view].get() + coordinate * dimension_word(dimension, part));
    }
  };
  // What is left of the index is its coordinate in the last dimension.
  const ir::Variable rest(index);
  const Value last = end - 1;
  writer.count(first, last, writer.constant(1), [&](const Value& dimension) {
    const auto [quotient, remainder] =
        divide(rest.get(), [&](int part) { return dimension_word(dimension, part); });
    move(dimension, remainder);
    rest.set(quotient);
  });
  move(last, rest.get());
  return values_of(moved);
}

void Frame::barrier() { writer.call("void", "llvm.nvvm.barrier0", {}); }

std::string Frame::module(int most_threads, int resident_threads) const {
  std::string annotations = fmt::format(R"(!"kernel", i32 1, !"maxntidx", i32 {})", most_threads);
  if (resident_threads > 0) {
    annotations += fmt::format(R"(, !"minctasm", i32 {})", resident_threads / most_threads);
  }
  return writer.module(
      name_, fmt::format("ptr byval([{} x i64]) align 8 %words", places.dimension(form.rank)),
      fmt::format("!nvvm.annotations = !{{!1}}\n!1 = !{{ptr @{}, {}}}\n", name_, annotations));
}

}  // namespace warpwright::fusion
