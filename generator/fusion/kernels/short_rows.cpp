// The kernel of reductions over many rows that are shorter than a sector. A thread holds several
// whole rows in registers, so it exchanges nothing, and moves them in vectors that span rows.
//
// The rows' length is compiled in, as the form's `unroll`. Packet j has element j of each row:
//
//   memory    a0 a1 a2 b0 | b1 b2 c0 c1 | c2 d0 d1 d2
//   packets   a0 b0 c0 d0 | a1 b1 c1 d1 | a2 b2 c2 d2
#include <numeric>

#include "generator/fusion/kernels/accumulator.hpp"
#include "generator/fusion/kernels/arithmetic.hpp"
#include "generator/fusion/kernels/kernels.hpp"

namespace warpwright::fusion {
namespace {

using ir::Space;
using ir::Value;

// The `width` neighbouring rows that start at `origins`.
class ShortRows {
 public:
  ShortRows(Frame& frame, int width, const ir::Values& origins)
      : frame_(frame),
        program_(frame.program),
        width_(width),
        length_(frame.form.unroll),
        packets_(frame) {
    for (int column = 0; column < length_; ++column) {
      columns_.push_back({width, frame.advance(origins, 0, frame.writer.constant(column))});
    }
  }

  void write() {
    for (std::size_t view = 0; view < frame_.view_count(); ++view) {
      if (is_interleaved(view) && !program_.signature.views[view].is_output) load(view);
    }
    for (const NodeId reduction : program_.reductions) reduce(reduction);
    std::vector<std::size_t> outputs(program_.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    for (const std::size_t output : outputs) {
      for (Packet& column : columns_of(output)) evaluate(column, packets_.roots_of({&output, 1}));
    }
    for (const std::size_t output : outputs) store(output);
  }

 private:
  // The rows that are left over at the end go one at a time, element by element.
  bool is_interleaved(std::size_t view) const {
    return frame_.form.access[view] == Access::interleaved && width_ == frame_.form.width;
  }

  std::span<Packet> columns_of(std::size_t output) {
    const Access access = frame_.form.access[program_.signature.outputs[output].view];
    return std::span(columns_).first(access == Access::once ? 1 : length_);
  }

  // Calls `body` with each vector's address, its first element among the rows', and its size.
  void for_each_vector(std::size_t view, const std::function<void(const Value&, int, int)>& body) {
    const int bytes = frame_.element_bytes(view);
    const int size = interleaved_bytes(frame_.form, bytes) / bytes;
    for (int first = 0; first < width_ * length_; first += size) {
      body(columns_[0].addresses[view] + std::int64_t{first} * bytes, first, size);
    }
  }

  void load(std::size_t view) {
    const std::string element = memory_type({program_.type_of(view)});
    std::vector<Lanes> columns(length_);
    for_each_vector(view, [&](const Value& address, int first, int size) {
      const Value vector = ir::load(Space::global, address, ir::vector_type(element, size),
                                    size * frame_.element_bytes(view));
      for (const Value& value : ir::unpack(vector, element, size)) {
        columns[first++ % length_].push_back(value);
      }
    });
    for (int column = 0; column < length_; ++column) {
      columns_[column].fetched[view] = ir::pack(columns[column]);
    }
  }

  std::vector<Lanes> evaluate(Packet& column, std::span<const NodeId> roots) {
    packets_.fetch(column, roots);
    std::vector<Lanes> values;
    for (const NodeId root : roots) values.push_back(packets_.evaluate(column, root));
    return values;
  }

  void reduce(NodeId reduction) {
    Accumulator accumulator(frame_, reduction, width_);
    for (Packet& column : columns_) {
      accumulator.add(evaluate(column, accumulator.roots()), width_,
                      frame_.writer.constant(1, "i1"));
    }
    accumulator.publish(packets_);
  }

  void store(std::size_t output) {
    const std::size_t view = program_.signature.outputs[output].view;
    if (!is_interleaved(view)) {
      for (Packet& column : columns_of(output)) packets_.store(column, output);
      return;
    }
    const NodeId value = program_.outputs[output].value;
    for_each_vector(view, [&](const Value& address, int first, int size) {
      Lanes elements;
      for (int at = first; at < first + size; ++at) {
        const Lanes& column = packets_.evaluate(columns_[at % length_], value);
        elements.push_back(to_memory(lane_of(column, at / length_), program_.nodes[value].type,
                                     {program_.type_of(view)}));
      }
      ir::store(Space::global, address, ir::pack(elements), size * frame_.element_bytes(view));
    });
  }

  Frame& frame_;
  const Program& program_;
  int width_, length_;
  Packets packets_;
  std::vector<Packet> columns_;
};

}  // namespace

std::string write_short_rows(const Program& program, const LoopForm& form,
                             const std::string& name) {
  Frame frame(program, form, name);
  ir::Writer& writer = frame.writer;
  const Value first =
      (frame.special("ctaid.x") * block_threads + frame.special("tid.x")) * form.width;
  const Value left = frame.word(Word::outer_count) - first;
  const ir::Values origins = frame.outer_origins(first);
  const auto write_left_over = [&] {
    if (!form.ragged) return;
    writer.count(writer.constant(0), left, writer.constant(1), [&](const Value& row) {
      ShortRows(frame, 1, frame.advance(origins, 1, row)).write();
    });
  };
  writer.when(left < form.width, write_left_over,
              [&] { ShortRows(frame, form.width, origins).write(); });
  return frame.module(block_threads);
}

}  // namespace warpwright::fusion
