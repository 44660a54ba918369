// mma.sync, and the instructions that move its 8x8 fragments.
#include "emulator/instructions/addressing.hpp"
#include "emulator/instructions/exact_product.hpp"
#include "emulator/instructions/integer.hpp"
#include "emulator/instructions/tensor_core.hpp"

namespace warpwright::emulator {
namespace {

Handler multiply_fragments(Decoder& decoder, ElementType a_type, ElementType b_type, int depth,
                           Accumulator accumulator) {
  accumulator.d = decoder.destination();
  decoder.take_suffix("ROW");
  const Slot a_first = decoder.destination();
  decoder.take_suffix("COL");
  const Slot b_first = decoder.destination();
  accumulator.c = decoder.destination();
  return [=](Step& step) {
    step.require_whole_warp();
    Factor a(a_type, product_rows, depth), b(b_type, 8, depth);
    a.load(step, a_first);
    b.load(step, b_first);
    multiply(step, a, b, accumulator);
  };
}

Handler multiply_reals(Decoder& decoder) {
  const int depth = 4 << decoder.require({"1684", "1688", "16816"});
  const bool half = decoder.require({"F32", "F16"}) == 1;
  const Format format = std::array{f16, bf16, tf32}[decoder.choose({"F16", "BF16", "TF32"}, 0)];
  const ElementType type{format == tf32 ? 4 : 2, format};
  return multiply_fragments(decoder, type, type, depth, {.half = half});
}

Handler multiply_8_bit_reals(Decoder& decoder) {
  const int depth = 16 << decoder.require({"16816", "16832"});
  const bool half = decoder.require({"F32", "F16"}) == 1;
  const auto type = [&] {
    return ElementType{1, decoder.require({"E4M3", "E5M2"}) == 0 ? e4m3 : e5m2};
  };
  const ElementType a = type(), b = type();
  return multiply_fragments(decoder, a, b, depth, {.half = half});
}

Handler multiply_integers(Decoder& decoder) {
  const int shape = decoder.require({"16816", "16832", "16864", "8816", "8832"});
  const int rows = shape < 3 ? 16 : 8, depth = 16 << shape % 3;
  const auto take_type = [&] { return decoder.require({"U8", "S8", "U4", "S4"}); };
  const int a_type = take_type(), b_type = take_type(), bits = a_type < 2 ? 8 : 4;
  const bool a_signed = a_type % 2 == 1, b_signed = b_type % 2 == 1,
             saturates = decoder.take("SAT");
  if (rows == product_rows && bits == 8) {
    return multiply_fragments(decoder, {1, std::nullopt, a_signed}, {1, std::nullopt, b_signed},
                              depth, {.saturates = saturates});
  }
  const auto add = [=](uint64_t sum, uint64_t a, uint64_t b) {
    for (int index = 0; index < 32 / bits; ++index) {
      sum += element(a, index, bits, a_signed) * element(b, index, bits, b_signed);
    }
    return sum;
  };
  return multiply_exactly(
      decoder, {.rows = rows, .depth = depth, .bits = bits, .saturates = saturates}, add);
}

Handler multiply_bits(Decoder& decoder) {
  const int shape = decoder.require({"88128", "168128", "168256"});
  const bool conjunction = decoder.require({"XOR", "AND"}) == 1;
  decoder.require({"POPC"});
  return multiply_exactly(decoder,
                          {.rows = shape == 0 ? 8 : 16, .depth = shape == 2 ? 256 : 128, .bits = 1},
                          [=](uint64_t sum, uint64_t a, uint64_t b) {
                            return sum + std::popcount(conjunction ? a & b : a ^ b);
                          });
}

Handler multiply_doubles(Decoder& decoder) {
  const int shape = decoder.require({"884", "8x8x4", "16x8x4", "16x8x8", "16x8x16"});
  const Rounding rounding = take_rounding(decoder);
  return multiply_exactly(
      decoder, {.rows = shape < 2 ? 8 : 16, .depth = 4 << std::max(shape - 2, 0), .bits = 64},
      [=](uint64_t sum, uint64_t a, uint64_t b) { return fused_doubles(a, b, sum, rounding); });
}

// LDSM and STSM move 1, 2 or 4 matrices of 8x8 16-bit elements. Lane 8m + r gives the address of
// row r of matrix m, and lane l's register m holds elements 2 (l % 4) and the next of row l / 4.
class Matrices {
 public:
  explicit Matrices(Decoder& decoder)
      : transposed_(decoder.require({"M88", "MT88"}) == 1),
        count_(1 << decoder.choose({"1", "2", "4"}, 0)) {
    decoder.require({"16"});
  }

  uint32_t bytes() const { return 4 * count_; }  // Of a lane.

  // Calls move(lane, place, matrix) for each lane's word of each matrix.
  template <typename Move>
  void transfer(Step& step, const Address& address, bool write, Move move) const {
    step.require_whole_warp();
    step.lanes = all_lanes >> (warp_size - 8 * count_);
    const WideLanes rows = step.addresses(address);
    profile(step, Space::shared, {Traffic::Use::other, rows, 16});
    Accessor accessor(step, write);
    LaneBytes value;
    for (const int row : LanesOf(std::exchange(step.lanes, all_lanes))) {
      step.lane = row;
      const Place place = write ? value.place() : accessor.at(Space::shared, rows[row], 16);
      for (int word = 0; word < 4; ++word) move(row % 8 * 4 + word, place + 4 * word, row / 8);
      if (write) accessor.put(Space::shared, rows[row], place, 16);
    }
  }

  void orient(Words& words) const {
    if (!transposed_) return;
    const Words before = words;
    for (int matrix = 0; matrix < count_; ++matrix) {
      words.values[matrix] = {};
      words.taints[matrix].bytes = {};
      for (int element = 0; element < 64; ++element) {
        const int from = element % 8 * 8 + element / 8;
        words.values[matrix][element / 2] |=
            (before.values[matrix][from / 2] >> (from % 2 * 16) & 0xffff) << (element % 2 * 16);
        for (int byte = 0; byte < 2; ++byte) {
          words.taints[matrix].bytes[element % 2 * 2 + byte] |=
              (before.taints[matrix].bytes[from % 2 * 2 + byte] >> (from / 2) & 1) << (element / 2);
        }
      }
    }
  }

 private:
  bool transposed_;
  int count_;
};

Handler load_matrices(Decoder& decoder) {
  const Matrices matrices(decoder);
  const Slot d = decoder.destination();
  const Address address = decoder.address();
  return [=](Step& step) {
    Words words;
    matrices.transfer(step, address, false,
                      [&](int lane, Place from, int matrix) { words.load(lane, from, 4, matrix); });
    matrices.orient(words);
    words.write(step, d, matrices.bytes());
  };
}

Handler store_matrices(Decoder& decoder) {
  const Matrices matrices(decoder);
  const Address address = decoder.address();
  const Slot data = decoder.destination();
  return [=](Step& step) {
    Words words(step, data, matrices.bytes());
    matrices.orient(words);
    matrices.transfer(step, address, true,
                      [&](int lane, Place to, int matrix) { words.store(lane, to, 4, matrix); });
  };
}

// MOVM.U4TO8 widens 8 rows of 32 nibbles into two matrices of 8 rows of 16 bytes.
Handler widen_matrix(Decoder& decoder) {
  decoder.require({"M832"});
  const Slot d = decoder.destination();
  const Source a = decoder.integer();
  return [=](Step& step) {
    step.require_whole_warp();
    const Lanes nibbles = step.read(a);
    Words words;
    for (int index = 0; index < 8 * warp_size; ++index) {
      const int matrix = index / 16 % 2, lane = index / 32 * 4 + index / 4 % 4;
      words.values[matrix][lane] |= element(nibbles[index / 8], index % 8, 4, false)
                                    << index % 4 * 8;
      if (has_lane(step.collected.lanes(), index / 8))
        words.taints[matrix].bytes[index % 4] |= lane_bit(lane);
    }
    words.write(step, d, 8);
  };
}

Handler transpose_matrix(Decoder& decoder) {
  if (decoder.take("U4TO8")) return widen_matrix(decoder);
  const Matrices matrices(decoder);
  const Slot d = decoder.destination(), a = decoder.destination();
  return [=](Step& step) {
    step.require_whole_warp();
    Words words(step, a, matrices.bytes());
    matrices.orient(words);
    step.write(d, words.values[0], words.taints[0]);
  };
}

}  // namespace

Opcodes mma_opcodes() {
  return {{"HMMA", multiply_reals}, {"QMMA", multiply_8_bit_reals}, {"IMMA", multiply_integers},
          {"BMMA", multiply_bits},  {"DMMA", multiply_doubles},     {"LDSM", load_matrices},
          {"STSM", store_matrices}, {"MOVM", transpose_matrix}};
}

}  // namespace warpwright::emulator
