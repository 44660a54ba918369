#include "emulator/instructions/exact_product.hpp"

#include "emulator/instructions/integer.hpp"
#include "emulator/instructions/number.hpp"

namespace warpwright::emulator {
namespace {

constexpr int quad = 4;  // The lanes that share a row of A, or a column of B.

struct Pieces {
  WideLanes values;
  Taint taint;
};

std::vector<Pieces> read_pieces(Step& step, Source source, int count, bool wide) {
  std::vector<Pieces> all;
  for (int index = 0; index < count; ++index) {
    step.collected = {};
    const WideLanes values = wide ? read_keeping_nan(step, source, f64)
                                  : each_lane<WideLanes>(std::identity(), step.read(source));
    all.push_back({values, step.collected});
    source.slot = source.slot + (wide ? 2 : 1);
  }
  return all;
}

}  // namespace

// A's pieces alternate between the groups of 8 rows. Of a group, lane l has the sums of row l / 4
// at columns 2 (l % 4) and the next.
Handler multiply_exactly(Decoder& decoder, const ExactShape& shape, const AddPieces& add) {
  const bool wide = shape.bits == 64;
  const int groups = shape.rows / 8, steps = shape.depth * shape.bits / (quad * (wide ? 64 : 32));
  const auto take = [&] {
    decoder.choose_suffix({"ROW", "COL"});
    return wide ? decoder.real(sass::float64_high) : decoder.integer();
  };
  const Slot d = decoder.destination();
  const Source a = take(), b = take(), c = take();
  return [=](Step& step) {
    step.require_whole_warp();
    const std::vector<Pieces> rows = read_pieces(step, a, groups * steps, wide);
    const std::vector<Pieces> columns = read_pieces(step, b, steps, wide);
    std::vector<Pieces> sums = read_pieces(step, c, 2 * groups, wide);
    for (int index = 0; index < 2 * groups; ++index) {
      auto& [values, taint] = sums[index];
      for (int lane = 0; lane < warp_size; ++lane) {
        uint64_t sum = wide ? values[lane] : extend(values[lane], true);
        for (int k = 0; k < quad * steps; ++k) {
          const Pieces &row = rows[k / quad * groups + index / 2], &column = columns[k / quad];
          const int row_lane = lane / quad * quad + k % quad;
          const int column_lane = (lane % quad * 2 + index % 2) * quad + k % quad;
          sum = add(sum, row.values[row_lane], column.values[column_lane]);
          if (has_lane(row.taint.lanes(), row_lane) ||
              has_lane(column.taint.lanes(), column_lane)) {
            taint = taint | Taint::whole(lane_bit(lane), (row.taint | column.taint).origin);
          }
        }
        values[lane] = shape.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
      }
      step.collected = taint;
      if (wide) {
        step.write_wide(d + 2 * index, values);
      } else {
        step.write(d + index, each_lane(std::identity(), values));
      }
    }
  };
}

}  // namespace warpwright::emulator
