// Checks a run's pointers against its problem, for every operation: null, alignment and overlap.
#pragma once

#include "lib/problem.hpp"

namespace warpwright::runtime {

// The addresses, and the bits of the scalars, of one run, by Operand.
struct Binding {
  std::array<std::uint64_t, max_operands> values;  // Only those of the schema are set.
  std::size_t workspace_bytes = 0;
};

// Whether two tensors share a byte. If that is too hard to tell, they are taken to.
bool overlap(std::uint64_t address, const ww_tensor_shape& shape, std::uint64_t other_address,
             const ww_tensor_shape& other_shape);

class Binder {
 public:
  Binder() = default;
  // `shapes` has one for each of the schema's tensors. `written` is an input that is an output
  // here.
  Binder(const Schema& schema, std::span<const ww_tensor_shape> shapes, std::size_t workspace_bytes,
         std::optional<std::size_t> written = {});

  // Throws StatusError. The workspace may be null only if the caller will supply one.
  void check(Binding& binding, bool supplies_workspace = false) const;

 private:
  struct Slot {
    Operand operand;
    bool is_output, may_be_null;
    std::uint64_t bytes;  // From its first to its last.
    ww_tensor_shape shape;
  };

  std::string_view name_of(const Slot& slot) const;
  void check_addend(Binding& binding) const;
  [[noreturn]] void reject_pointer(const Slot& slot, std::uint64_t address) const;
  void check_pair(const Slot& output, const Slot& other, const Binding& binding) const;

  const Schema* schema_ = nullptr;
  std::vector<Slot> slots_;  // The outputs come first.
  std::size_t workspace_bytes_ = 0;
  // A built-in operation reads its addend only if beta is not 0, or is on the device.
  Operand addend_ = null_operand, beta_ = null_operand, beta_pointer_ = null_operand;
};

}  // namespace warpwright::runtime
