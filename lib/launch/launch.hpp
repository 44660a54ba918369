// One step of a plan, with every expression evaluated. Only pointers and scalars are left to fill.
#pragma once

#include "lib/launch/binder.hpp"
#include "lib/launch/session.hpp"

namespace warpwright::runtime {

class Launch {
 public:
  // Loads the kernel. Empty if the step is skipped. `values` are those of the variant's graph.
  static std::optional<Launch> prepare(Session& session, const Context& context,
                                       const Variant& variant, const Steps::Step& step,
                                       Inputs inputs, std::span<const std::int64_t> values);

  Launch(Launch&&) = default;  // A copy would point into the original.

  bool takes(Operand operand) const;
  // Must precede run(). Each operand will come from its entry in `sources`; from null_operand, as
  // 0.
  void connect(const std::array<Operand, max_operands>& sources);
  // Whether it was fitted to the context's count of SMs, and so may not run on fewer.
  bool needs_its_sms() const { return needs_its_sms_; }
  void run(const Driver& driver, const Binding& binding, CUstream stream) const;

 private:
  friend class LaunchBuilder;

  // A constant when `operand` is null; else the operand, plus `bits` unless it is a null pointer.
  struct Value {
    Operand operand = null_operand;
    std::uint64_t bits = 0;

    std::uint64_t resolve(const Binding& binding) const {
      const std::uint64_t base = binding.values[operand];
      return base == 0 ? 0 : base + bits;
    }
  };

  struct TensorMap {
    std::size_t argument = 0;  // Its value is the base address; 0 leaves the map empty.
    CUtensorMapDataType element{};
    cuuint32_t rank = 0;
    std::array<cuuint64_t, 5> extents{}, strides{};
    std::array<cuuint32_t, 5> box{}, element_strides = {1, 1, 1, 1, 1};
    bool is_im2col = false;  // Then the box is channels and pixels.
    std::array<int, 3> lower{}, upper{};
    CUtensorMapSwizzle swizzle{};
    CUtensorMapL2promotion l2_promotion{};

    CUresult encode(const Driver& driver, std::uint64_t address, CUtensorMap& map) const;
  };

  Launch() = default;

  CUlaunchConfig configuration(CUstream stream) const;

  std::string_view name_;
  CUkernel kernel_ = nullptr;
  std::array<unsigned, 3> grid_{}, block_{};
  unsigned shared_bytes_ = 0;
  bool needs_its_sms_ = false;
  std::vector<CUlaunchAttribute> attributes_;
  std::vector<Value> arguments_;
  std::vector<void*> addresses_;  // Of each argument's bits, which is all that a constant needs.
  std::vector<std::uint16_t> varying_;  // The other arguments.
  std::vector<TensorMap> maps_;
};

}  // namespace warpwright::runtime
