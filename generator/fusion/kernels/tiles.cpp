// Element-wise work in which some inputs run across the output, as in a transposition. A block
// reads a square of them along their own rows into shared memory, and then works along the
// output's.
#include <numeric>

#include "generator/fusion/kernels/arithmetic.hpp"
#include "generator/fusion/kernels/kernels.hpp"
#include "generator/fusion/kernels/packets.hpp"

namespace warpwright::fusion {
namespace {

using ir::Space;
using ir::Value;

constexpr int along = 0;   // The dimension in which the output is contiguous,
constexpr int across = 1;  // and that in which the tiled views are.
constexpr int bank_bytes = 4;

class Tiles {
 public:
  explicit Tiles(Frame& frame)
      : frame_(frame), writer_(frame.writer), width_(frame.form.width), packets_(frame) {
    int widest = 0;
    for (std::size_t view = 0; view < frame.view_count(); ++view) {
      if (frame.form.access[view] != Access::tiled) continue;
      views_.push_back(
          {view, frame.element_bytes(view), memory_type({frame.program.type_of(view)})});
      widest = std::max(widest, views_.back().bytes);
    }
    edge_ = tile_edge(widest);
    for (Tiled& tiled : views_) {
      // A row is one bank longer than its elements, so that a column spreads over the banks.
      tiled.pitch = edge_ * tiled.bytes + std::max(tiled.bytes, bank_bytes);
      tiled.memory = writer_.shared_array(edge_ * tiled.pitch);
    }
  }

  void write() {
    const Value outer = frame_.slow_block();
    writer_.when((outer < frame_.word(Word::outer_count)) ^ 1, [&] { writer_.leave(); });
    const auto [second, first] = frame_.divide(frame_.special("ctaid.x"), Word::tile_divisor);
    corner_[along] = first * edge_;
    corner_[across] = second * edge_;
    origins_ = frame_.outer_origins(outer);
    // Threads lie along a row of the tile, whichever way that runs, and then go down it.
    const Value thread = frame_.special("tid.x") * width_;
    in_row_ = thread & (edge_ - 1);
    first_row_ = ir::binary("udiv", thread, thread.like(edge_));
    row_step_ = block_threads * width_ / edge_;
    load_tile();
    frame_.barrier();
    writer_.when(corner_[along] + in_row_ < frame_.extent(along), [&] { compute_tile(); });
  }

 private:
  struct Tiled {
    std::size_t view;
    int bytes;
    std::string element;
    int pitch = 0;
    Value memory;
  };

  // Beyond the tensor's edge, a thread reads its last packet again, and nobody uses the copy.
  void load_tile() {
    const Value column = minimum(corner_[across] + in_row_, frame_.extent(across) - width_);
    const ir::Values starts = frame_.advance(origins_, across, column);
    std::vector<std::function<void()>> stores;
    for (int down = 0; down < edge_; down += row_step_) {
      const Value row = first_row_ + down;
      const ir::Values addresses =
          frame_.advance(starts, along, minimum(corner_[along] + row, frame_.extent(along) - 1));
      for (const Tiled& tiled : views_) {
        const int bytes = width_ * tiled.bytes;
        const Value vector = ir::load(Space::global, addresses[tiled.view],
                                      ir::vector_type(tiled.element, width_), bytes);
        const Value to = tiled.memory + row * tiled.pitch + in_row_ * tiled.bytes;
        const int alignment = std::gcd(bytes, tiled.pitch);
        stores.emplace_back([=] { ir::store(Space::shared, to, vector, alignment); });
      }
    }
    for (const auto& store : stores) store();
  }

  void compute_tile() {
    std::vector<std::size_t> outputs(frame_.program.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    const std::vector<NodeId> roots = packets_.roots_of(outputs);
    const ir::Values starts = frame_.advance(origins_, along, corner_[along] + in_row_);
    const Value rows = minimum(frame_.extent(across) - corner_[across], writer_.constant(edge_));
    writer_.count(first_row_, rows, writer_.constant(row_step_), [&](const Value& row) {
      Packet packet{width_, frame_.advance(starts, across, corner_[across] + row)};
      for (const Tiled& tiled : views_) {
        const Value top = tiled.memory + in_row_ * tiled.pitch + row * tiled.bytes;
        Lanes column;
        for (int lane = 0; lane < width_; ++lane) {
          column.push_back(
              ir::load(Space::shared, top + lane * tiled.pitch, tiled.element, tiled.bytes));
        }
        packet.fetched[tiled.view] = ir::pack(column);
      }
      packets_.fetch(packet, roots);
      for (const NodeId root : roots) packets_.evaluate(packet, root);
      for (const std::size_t output : outputs) packets_.store(packet, output);
    });
  }

  Frame& frame_;
  ir::Writer& writer_;
  int width_;
  Packets packets_;
  std::vector<Tiled> views_;
  int edge_ = 0;
  int row_step_ = 0;
  Value corner_[2], in_row_, first_row_;
  ir::Values origins_;
};

}  // namespace

std::string write_tiles(const Program& program, const LoopForm& form, const std::string& name) {
  Frame frame(program, form, name);
  Tiles(frame).write();
  return frame.module(block_threads);
}

}  // namespace warpwright::fusion
