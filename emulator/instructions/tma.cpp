// The tensor memory accelerator: boxes of tensors, and plain bulk copies. Its operands are runs of
// uniform registers, and a warp issues one transfer however many of its lanes are active.
#include <fmt/core.h>

#include "emulator/instructions/mbarrier.hpp"
#include "emulator/instructions/number.hpp"
#include "emulator/memory/tensor_map.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint32_t granule = 16;  // Bytes. Swizzling moves these as wholes.
constexpr uint32_t box_alignment = 128;

Slot take_run(Decoder& decoder) { return decoder.address().uniform; }

// The cache policy comes last, as desc[UR].
void ignore_policy(Decoder& decoder) {
  if (decoder.at(sass::OperandKind::memory)) decoder.operand(sass::OperandKind::memory);
}

uint32_t element(Step& step, Slot run, int index) { return step.scalar(Source::of(run + index)); }

// The part of a tensor that one instruction names. With `offsets` it is an im2col box, whose rows
// are pixels: they run through the map's bounding box, image after image, and each is read at those
// offsets from its place there.
class Box {
 public:
  Box(Step& step, Slot descriptor, uint32_t shared, Slot corner, int rank,
      std::optional<uint32_t> offsets = std::nullopt)
      : shared_(shared) {
    const uint64_t address = step.wide_scalar(descriptor);
    require_aligned(address, 64);
    require_aligned(shared, box_alignment);
    std::memcpy(static_cast<void*>(&map), Accessor(step, false).global(address, sizeof map).data,
                sizeof map);
    if (map.mark != TensorMap::encoded) {
      throw Fault{fmt::format("there is no encoded tensor map at {:#x}", address)};
    }
    if (map.rank != rank) {
      throw Fault{fmt::format("the tensor map has {} dimensions, not {}", map.rank, rank)};
    }
    for (int axis = 0; axis < rank; ++axis) {
      corner_[axis] = static_cast<int32_t>(element(step, corner, axis));
    }
    if (corner_[0] * map.element_bytes % granule != 0) {
      throw Fault{
          fmt::format("the box starts at element {} of a row, which is misaligned: it must "
                      "be a multiple of 16 bytes",
                      corner_[0])};
    }
    if (map.is_im2col != offsets.has_value()) {
      throw Fault{"an im2col instruction and an im2col tensor map must go together"};
    }
    if (offsets) place_in_bounding_box(*offsets);
  }

  bool starts_before_tensor() const { return std::ranges::min(corner_) < 0; }

  // visit(shared address, global address, how many of its bytes are inside the tensor)
  template <typename Visit>
  void for_each_granule(Visit visit) const {
    const uint32_t row_bytes = map.box[0] * map.element_bytes;
    const uint32_t pitch = std::max<uint32_t>(row_bytes, map.swizzle_bytes);
    const auto tensor_row_bytes = static_cast<int64_t>(map.extents[0] * map.element_bytes);
    Position position = corner_;
    for (uint32_t row = shared_, rows = 1;; row += pitch, ++rows) {
      const std::optional<uint64_t> start = row_address(position);
      for (uint32_t byte = 0; byte < row_bytes; byte += granule) {
        const int64_t column = corner_[0] * map.element_bytes + byte;
        const int64_t inside = start && column >= 0 ? tensor_row_bytes - column : 0;
        visit(swizzled(row + byte, map.swizzle_bytes), start.value_or(0) + column,
              static_cast<uint32_t>(std::clamp<int64_t>(inside, 0, granule)));
      }
      if (map.is_im2col ? rows == map.box[1] : !advance(position)) return;
      if (map.is_im2col) advance_pixel(position);
    }
  }

  TensorMap map;

 private:
  using Position = std::array<int64_t, TensorMap::most_dimensions>;

  int64_t first_pixel(int axis) const { return map.lower[axis - 1]; }
  int64_t last_pixel(int axis) const {
    return static_cast<int64_t>(map.extents[axis]) - 1 + map.upper[axis - 1];
  }

  void place_in_bounding_box(uint32_t offsets) {
    const int bits = map.spatial_bits();
    for (int axis = 1; axis < map.rank - 1; ++axis, offsets >>= bits) {
      if (corner_[axis] < first_pixel(axis) || corner_[axis] > last_pixel(axis)) {
        throw Fault{fmt::format("coordinate {} is {}, outside the bounding box of {} to {}", axis,
                                corner_[axis], first_pixel(axis), last_pixel(axis))};
      }
      offsets_[axis] = offsets & ((1U << bits) - 1);
    }
  }

  std::optional<uint64_t> row_address(const Position& position) const {
    uint64_t address = map.address;
    for (int axis = 1; axis < map.rank; ++axis) {
      const auto index = static_cast<uint64_t>(position[axis] + offsets_[axis]);
      if (index >= map.extents[axis]) return std::nullopt;
      address += index * map.strides[axis];
    }
    return address;
  }

  bool advance(Position& position) const {
    for (int axis = 1; axis < map.rank; ++axis) {
      position[axis] += map.steps[axis];
      if (position[axis] < corner_[axis] + map.box[axis]) return true;
      position[axis] = corner_[axis];
    }
    return false;
  }

  void advance_pixel(Position& position) const {
    for (int axis = 1; axis < map.rank; ++axis) {
      position[axis] += map.steps[axis];
      if (axis == map.rank - 1 || position[axis] <= last_pixel(axis)) return;
      position[axis] = first_pixel(axis);
    }
  }

  uint32_t shared_;
  Position corner_{}, offsets_{};
};

int take_rank(Decoder& decoder) { return 1 + decoder.require({"1D", "2D", "3D", "4D", "5D"}); }

// Calls deliver() for the block that `target` is in, or for each that a multicast mask names.
template <typename Deliver>
void for_each_receiver(Step& step, uint32_t target, uint32_t barrier,
                       std::optional<uint32_t> blocks, Deliver deliver) {
  const Accessor accessor(step, false);
  for (const int rank : LanesOf(blocks.value_or(1U << (target >> block_rank_shift) % warp_size))) {
    const uint32_t base = static_cast<uint32_t>(rank) << block_rank_shift;
    Delivery delivery(step, accessor.in_cluster(base + accessor.in_block(barrier).offset),
                      Route::async_proxy);
    deliver(delivery, accessor.in_block(target).offset);
    delivery.finish();
  }
}

void round_to_tf32(Place place, uint32_t bytes) {
  for (uint32_t byte = 0; byte < bytes; byte += 4) {
    uint32_t bits = 0;
    std::memcpy(&bits, place.data + byte, 4);
    bits = encode(as_float(bits), tf32) << (f32.bits() - tf32.bits());
    std::memcpy(place.data + byte, &bits, 4);
  }
}

// UTMALDG [target, barrier, corner...], [tensor map], [block mask << 16 | im2col offsets]
Handler load_box(Decoder& decoder) {
  const int rank = take_rank(decoder);
  const bool im2col = decoder.take("IM2COL"), multicast = decoder.take("MULTICAST");
  const Slot run = take_run(decoder), descriptor = take_run(decoder);
  const Source extra = im2col || multicast ? decoder.integer() : Source();
  ignore_policy(decoder);
  return [=](Step& step) {
    Accessor reader(step, false);
    const auto deliver = [&](Delivery& delivery, uint32_t target) {
      const Box box(step, descriptor, target, run + 2, rank,
                    im2col ? std::optional(step.scalar(extra)) : std::nullopt);
      box.for_each_granule([&](uint32_t shared, uint64_t address, uint32_t inside) {
        constexpr std::array<uint16_t, granule / 2> nan{0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7,
                                                        0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7};
        const Place place = delivery.destination(shared, granule);
        place.fill(0, granule);
        if (box.map.fills_with_nan) place.assign(nan.data(), granule);
        if (inside != 0) place.copy_from(reader.global(address, inside), inside);
        if (box.map.element == TensorMap::Element::tf32) round_to_tf32(place, inside);
      });
    };
    for_each_receiver(step, element(step, run, 0), element(step, run, 1),
                      multicast ? std::optional(step.scalar(extra) >> 16) : std::nullopt, deliver);
  };
}

Accessor store_reader(Step& step) {
  return {step, false, Route::async_proxy, step.warp.bulk_stores};
}

Place defined_source(const Step& step, Accessor& reader, uint32_t shared, uint32_t bytes) {
  const Place source = reader.shared(reader.in_block(shared), bytes);
  if (!source.is_defined(bytes)) {
    step.report(
        {Kind::uninitialized,
         fmt::format("uninitialized data at shared address {:#x} is stored to global memory",
                     shared)});
  }
  return source;
}

void add_elements(TensorMap::Element element, uint32_t element_bytes, Place sums, Place terms,
                  uint32_t bytes) {
  using enum TensorMap::Element;
  if (!sums.is_defined(bytes))
    throw Fault{Kind::uninitialized, "a reduction updates uninitialized memory"};
  const Format format = element == f16    ? emulator::f16
                        : element == bf16 ? emulator::bf16
                                          : emulator::f32;
  for (uint32_t byte = 0; byte < bytes; byte += element_bytes) {
    uint64_t sum = 0, term = 0;
    std::memcpy(&sum, sums.data + byte, element_bytes);
    std::memcpy(&term, terms.data + byte, element_bytes);
    if (element <= signed_integer) {
      sum += term;
    } else if (element == f64) {
      sum = bits_of(as_double(sum) + as_double(term));
    } else {
      sum = encode(fused(decode(sum, format), 1, decode(term, format)), format);
    }
    std::memcpy(sums.data + byte, &sum, element_bytes);
  }
}

// UTMASTG or UTMAREDG.ADD [source, corner...], [tensor map]
Handler store_box(Decoder& decoder) {
  const int rank = take_rank(decoder);
  const bool adds = decoder.opcode() == "UTMAREDG";
  if (adds) decoder.require({"ADD"});
  const Slot run = take_run(decoder), descriptor = take_run(decoder);
  ignore_policy(decoder);
  return [=](Step& step) {
    Accessor reader = store_reader(step), writer(step, true);
    const Box box(step, descriptor, element(step, run, 0), run + 1, rank);
    if (box.starts_before_tensor()) throw Fault{"a TMA store cannot have a negative coordinate"};
    box.for_each_granule([&](uint32_t shared, uint64_t address, uint32_t inside) {
      if (inside == 0) return;
      // An H100 stores whole granules, also into the padding after a row's last element.
      const Place source = defined_source(step, reader, shared, granule);
      const Place target = writer.global(address, granule);
      if (!adds) return target.copy_from(source, granule);
      add_elements(box.map.element, box.map.element_bytes, target, source, granule);
    });
  };
}

// UBLKCP.to.from [target, barrier], [source], block mask << 16 | granules
Handler copy_bulk(Decoder& decoder) {
  const bool to_shared = decoder.require({"G", "S"}) == 1,
             from_shared = decoder.require({"G", "S"}) == 1;
  const bool multicast = decoder.take("MULTICAST");
  ignore_memory_hints(decoder);
  const Slot to = take_run(decoder), from = take_run(decoder);
  const Source size = decoder.integer();
  ignore_policy(decoder);
  return [=](Step& step) {
    const uint32_t bytes = (step.scalar(size) & 0xffff) * granule;
    require_aligned(element(step, to, 0), granule);
    require_aligned(element(step, from, 0), granule);
    Accessor reader = store_reader(step);
    if (!to_shared) {
      const Place source = defined_source(step, reader, element(step, from, 0), bytes);
      return Accessor(step, true).global(step.wide_scalar(to), bytes).copy_from(source, bytes);
    }
    const auto deliver = [&](Delivery& delivery, uint32_t target) {
      const Place source = from_shared ? delivery.source(element(step, from, 0), bytes)
                                       : reader.global(step.wide_scalar(from), bytes);
      delivery.destination(target, bytes).copy_from(source, bytes);
    };
    for_each_receiver(step, element(step, to, 0), element(step, to, 1),
                      multicast ? std::optional(step.scalar(size) >> 16) : std::nullopt, deliver);
  };
}

// UBLKRED.G.S.ADD.F32.RN [target], [source], granules
Handler add_bulk(Decoder& decoder) {
  for (const char* modifier : {"G", "S", "ADD", "F32", "RN"}) decoder.require({modifier});
  const Slot to = take_run(decoder), from = take_run(decoder);
  const Source size = decoder.integer();
  ignore_policy(decoder);
  return [=](Step& step) {
    const uint32_t bytes = (step.scalar(size) & 0xffff) * granule;
    require_aligned(element(step, to, 0), granule);
    require_aligned(element(step, from, 0), granule);
    Accessor reader = store_reader(step);
    add_elements(TensorMap::Element::f32, sizeof(float),
                 Accessor(step, true).global(step.wide_scalar(to), bytes),
                 defined_source(step, reader, element(step, from, 0), bytes), bytes);
  };
}

// cp.async.bulk.commit_group: its scoreboard stands for the stores since the last one.
Handler commit_stores(Decoder& /*decoder*/) {
  return [](Step& step) {
    step.completes = step.warp.bulk_stores;
    ++step.warp.bulk_stores.epoch;
  };
}

// Prefetches and cache control have no effect that a kernel can see.
Handler prefetch(Decoder& decoder) {
  decoder.ignore({"PF", "IV", "IVALL", "L2", "1D", "2D", "3D", "4D", "5D"});
  while (decoder.at(sass::OperandKind::memory)) take_run(decoder);
  if (decoder.operands_left() > 0) decoder.integer();
  ignore_policy(decoder);
  return [](Step&) {};
}

}  // namespace

Opcodes tma_opcodes() {
  return {{"UTMALDG", load_box},  {"UTMASTG", store_box}, {"UTMAREDG", store_box},
          {"UBLKCP", copy_bulk},  {"UBLKRED", add_bulk},  {"UTMACMDFLUSH", commit_stores},
          {"UTMACCTL", prefetch}, {"UTMAPF", prefetch},   {"UBLKPF", prefetch}};
}

}  // namespace warpwright::emulator
