// wgmma. Each warp of the warpgroup computes its 16 rows at once; the scoreboard and the race
// detector hold the registers and the shared memory until the warps have waited for the result.
#include <fmt/core.h>

#include <charconv>

#include "emulator/instructions/addressing.hpp"
#include "emulator/instructions/tensor_core.hpp"
#include "emulator/memory/tensor_map.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint32_t granule_bytes = 16;  // Bytes that lie together in shared memory.
constexpr uint32_t depth_bytes = 32;    // Of every dense shape.

// Where a matrix descriptor puts each granule, as the PTX ISA's canonical layouts say.
class Layout {
 public:
  Layout(uint64_t descriptor, bool transposed)
      : start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        swizzle_(descriptor >> 62 == 0 ? 0 : 256 >> (descriptor >> 62)),
        pattern_start_((descriptor >> 49 & 7) * 128),
        transposed_(transposed) {}

  // A line runs along k, or along m or n when transposed.
  uint32_t address(uint32_t line, uint32_t byte) const {
    const uint32_t span = std::max(swizzle_, granule_bytes);
    const bool swapped = transposed_ && swizzle_ == 0;
    const uint32_t plain = start_ + line / 8 * (swapped ? leading_ : stride_) + line % 8 * span +
                           byte / span * (swapped ? stride_ : leading_) + byte % span;
    return swizzled(plain - pattern_start_, swizzle_) + pattern_start_;
  }
  bool transposed() const { return transposed_; }

 private:
  static uint32_t field(uint64_t descriptor, int bit) { return (descriptor >> bit & 0x3fff) << 4; }

  uint32_t start_, leading_, stride_, swizzle_, pattern_start_;
  bool transposed_;
};

template <typename Element>
void load_granules(Factor& factor, Accessor& reader, const Layout& layout, uint32_t first) {
  constexpr uint32_t per_granule = granule_bytes / sizeof(Element);
  const bool transposed = layout.transposed();
  const uint32_t lines = transposed ? factor.depth : factor.count;
  const uint32_t length = transposed ? factor.count : factor.depth;
  for (uint32_t line = 0; line < lines; ++line) {
    for (uint32_t along = 0; along < length; along += per_granule) {
      const uint32_t address = transposed ? layout.address(line, (first + along) * sizeof(Element))
                                          : layout.address(first + line, along * sizeof(Element));
      const Place place = reader.shared(reader.in_block(address), granule_bytes);
      std::array<Element, per_granule> elements;
      std::memcpy(elements.data(), place.data, granule_bytes);
      for (uint32_t i = 0; i < per_granule; ++i) {
        (transposed ? factor.bits[line][along + i] : factor.bits[along + i][line]) = elements[i];
      }
      if (place.is_defined(granule_bytes)) continue;
      for (uint32_t i = 0; i < per_granule; ++i) {
        if ((place + i * sizeof(Element)).is_defined(sizeof(Element))) continue;
        factor.tainted.set(transposed ? along + i : line);
      }
    }
  }
}

// Takes rows of A or columns of B, from `first` on.
void load_shared(Factor& factor, Step& step, const Layout& layout, uint32_t first) {
  Accessor reader(step, false, Route::async_proxy, step.warp.multiplications);
  if (factor.count % 16 != 0) {
    for (auto& line : factor.bits) std::fill_n(&line[factor.count], 8, 0);
  }
  if (factor.type.bytes == 1) return load_granules<uint8_t>(factor, reader, layout, first);
  if (factor.type.bytes == 2) return load_granules<uint16_t>(factor, reader, layout, first);
  load_granules<uint32_t>(factor, reader, layout, first);
}

ElementType take_type(Decoder& decoder) {
  if (decoder.opcode() == "IGMMA") return {1, std::nullopt, decoder.require({"U8", "S8"}) == 1};
  if (decoder.opcode() == "QGMMA") return {1, decoder.require({"E4M3", "E5M2"}) == 0 ? e4m3 : e5m2};
  const Format format = std::array{f16, bf16, tf32}[decoder.choose({"F16", "BF16", "TF32"}, 0)];
  return {format == tf32 ? 4 : 2, format};
}

// The n of a shape such as 64x128x16.
int take_columns(Decoder& decoder) {
  const std::string_view shape = decoder.take_first();
  int columns = 0;
  if (shape.starts_with("64x")) std::from_chars(&shape[3], shape.data() + shape.size(), columns);
  if (columns == 0) decoder.refuse(fmt::format("with .{}", shape));
  return columns;
}

// HGMMA d, [A in registers], gdesc[A's descriptor, B's], c, [use c], [gsb0]. The last commits.
Handler multiply_in_warpgroup(Decoder& decoder) {
  const int columns = take_columns(decoder);
  const bool half = decoder.opcode() != "IGMMA" && decoder.require({"F32", "F16"}) == 1;
  const ElementType a_type = take_type(decoder);
  const ElementType b_type = decoder.opcode() == "HGMMA" ? a_type : take_type(decoder);
  const bool saturates = decoder.take("SAT");
  const Slot d = decoder.destination();
  std::optional<Source> fragments;
  if (decoder.at(sass::OperandKind::reg)) fragments = decoder.real();
  const bool transpose_a = decoder.take_suffix("tnspA"), transpose_b = decoder.take_suffix("tnspB");
  const bool negate_a = decoder.take_suffix("negA") || (fragments && !fragments->is_plain());
  const bool negate_b = decoder.take_suffix("negB");
  const Slot descriptors = decoder.address().uniform, c = decoder.destination();
  const Predicate uses_c = decoder.optional_predicate();
  const bool commits = decoder.operands_left() > 0 && decoder.keyword() == "gsb0";

  return [=](Step& step) {
    step.require_whole_warp();
    step.require_defined(step.taint_of(uses_c), "decides whether to accumulate");
    Warp& warp = step.warp;
    // ptxas commits an empty group with a product that goes nowhere.
    if (!d.is_fixed()) {
      const int depth = static_cast<int>(depth_bytes) / a_type.bytes;
      Factor a(a_type, product_rows, depth), b(b_type, columns, depth);
      a.negated = negate_a;
      b.negated = negate_b;
      if (fragments) {
        a.load(step, fragments->slot);
      } else {
        load_shared(a, step, {step.wide_scalar(descriptors), transpose_a},
                    warp.index % warps_per_warpgroup * product_rows);
      }
      load_shared(b, step, {step.wide_scalar(descriptors + 2), transpose_b}, 0);
      multiply(step, a, b, {d, step.test(uses_c) != 0 ? c : Slot(), half, saturates});
      step.cycles =
          columns / 2;  // At an H100's peak rate, which is the same in bytes for all types.
    }
    if (!commits) return;
    step.completes = warp.multiplications;
    ++warp.multiplications.epoch;
  };
}

// A group is complete only once all four warps have issued it, so one may speak for them all.
Handler wait_for_groups(Decoder& decoder) {
  decoder.require({"LE"});
  decoder.keyword();
  const uint32_t outstanding = decoder.immediate();
  return [=](Step& step) {
    Warp& warp = step.warp;
    const auto& warps = step.block().warps;
    const size_t first = warp.index - warp.index % warps_per_warpgroup;
    if (first + warps_per_warpgroup > warps.size()) {
      throw Fault{"wgmma needs a whole warpgroup of 128 threads"};
    }
    for (size_t peer = first; peer < first + warps_per_warpgroup; ++peer) {
      if (warps[peer].multiplications.epoch + outstanding < warp.multiplications.epoch) {
        return step.stall("the other warps of its warpgroup");
      }
    }
    warp.scoreboard.wait(sass::warpgroup_scoreboard, outstanding, warp.clock);
  };
}

Handler warpgroup_operation(Decoder& decoder) {
  if (decoder.require({"ARRIVE", "DEPBAR"}) == 1) return wait_for_groups(decoder);
  return [](Step& step) { step.require_whole_warp(); };
}

}  // namespace

Opcodes wgmma_opcodes() {
  return {{"HGMMA", multiply_in_warpgroup},
          {"QGMMA", multiply_in_warpgroup},
          {"IGMMA", multiply_in_warpgroup},
          {"WARPGROUP", warpgroup_operation}};
}

}  // namespace warpwright::emulator
