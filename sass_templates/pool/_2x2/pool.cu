// Pooling by 2 x 2 windows that do not overlap, or its gradient. Every byte moves once.
//
// An item is a packet of neighbouring outputs, with the runs of input that their windows cover:
//
//     BY_DEPTH                         otherwise
//     | run 0 | run 1 |                | a a b b c c d d |  run 0
//     | run 2 | run 3 |                | a a b b c c d d |  run 1
//
// A thread starts the loads of all its ITEMS before it uses any. No shared memory.
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "pool/shared/modes.cuh"

using Element = ELEMENT;
using kit::Packet;

constexpr int runs = BY_DEPTH ? 4 : 2;
constexpr int windows = BY_DEPTH ? RUN : RUN / 2;  // Of one item.
constexpr float weight = 0.25F;

// The maximum takes 16-bit elements in pairs, so a lone one is widened.
using Value = std::conditional_t<windows == 1, float, Element>;

struct Item {
  // `row` and `pixel` count the items in a row and in a pixel of the output.
  __device__ void locate(uint32_t item, kit::Divisor<uint32_t> row, kit::Divisor<uint32_t> pixel) {
    const uint32_t down = row.value * runs / 2;
    output = item;
    places[0] = item + row.divide(item).quotient * down;
    if constexpr (BY_DEPTH) {
      places[0] += pixel.divide(item).quotient * pixel.value;
      places[1] = places[0] + pixel.value;
    }
    for (int run = runs / 2; run < runs; ++run) places[run] = places[run - runs / 2] + down;
  }

  __device__ uint64_t input_offset(int run) const { return uint64_t{places[run]} * RUN; }
  __device__ uint64_t output_offset() const { return uint64_t{output} * windows; }

  // The taps of a window count 0, 1 along its upper row, and 2, 3 along its lower.
  __device__ Element& at(int window, int tap) {
    return BY_DEPTH ? values[tap][window] : values[tap / 2][2 * window + tap % 2];
  }

  __device__ Packet<Value, windows> elements_at(int tap) {
    Packet<Value, windows> elements;
    for (int window = 0; window < windows; ++window) elements[window] = Value(at(window, tap));
    return elements;
  }

  template <class Part>
  __device__ Part join() {
    Part part = Part::of(elements_at(0), 0);
    for (int tap = 1; tap < 4; ++tap) part = part.then(Part::of(elements_at(tap), tap));
    return part;
  }

  template <class Part>
  __device__ Packet<Element, windows> pooled() {
    const auto result = join<Part>().pooled(weight);
    if constexpr (std::is_same_v<Value, float>) {
      return kit::narrow<Element>(result);
    } else {
      return result;
    }
  }

  // Replaces each value with its gradient.
  template <class Part>
  __device__ void distribute() {
    const auto summary = join<Part>().summary();
    for (int tap = 0; tap < 4; ++tap) {
      Packet<float, windows> total{};
      Part::add_share(total, summary, kit::widen(gradient), weight, elements_at(tap), tap);
      const Packet<Element, windows> shares = kit::narrow<Element>(total);
      for (int window = 0; window < windows; ++window) at(window, tap) = shares[window];
    }
  }

  uint32_t output;
  uint32_t places[runs];  // In runs.
  Packet<Element, RUN> values[runs];
  Packet<Element, windows> gradient;
};

struct Arguments {
  const Element *input, *output_gradient;
  Element* result;
  unsigned count;
  kit::Divisor<uint32_t> row_items, pixel_items;
  unsigned mode;
};

__global__ void __launch_bounds__(THREADS, 4) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  // Items past the end repeat the last one's loads, and store nothing.
  const uint32_t first = blockIdx.x * THREADS * ITEMS + threadIdx.x;
  Item items[ITEMS];
  for (int i = 0; i < ITEMS; ++i) {
    items[i].locate(min(first + i * THREADS, a.count - 1), a.row_items, a.pixel_items);
  }

  pool::with_mode<Value, windows>(a.mode, [&]<class Part>(Part) {
    constexpr bool reads_input = IS_FORWARD || Part::has_summary;
    // A prefetch before this costs an H200 up to 0.9 µs, unless the previous kernel signals early.
    kit::wait_for_previous_kernel().start_if_brief(1);
    for (Item& item : items) {
      for (int run = 0; reads_input && run < runs; ++run) {
        item.values[run] = kit::load<RUN>(a.input + item.input_offset(run));
      }
      if (!IS_FORWARD) item.gradient = kit::load<windows>(a.output_gradient + item.output_offset());
    }
    for (int i = 0; i < ITEMS; ++i) {
      Item& item = items[i];
      const bool exists = first + i * THREADS < a.count;
      if constexpr (IS_FORWARD) {
        const Packet<Element, windows> pooled = item.pooled<Part>();
        if (exists) kit::store(a.result + item.output_offset(), pooled);
      } else {
        item.distribute<Part>();
        for (int run = 0; run < runs; ++run) {
          if (exists) kit::store(a.result + item.input_offset(run), item.values[run]);
        }
      }
    }
  });
}
