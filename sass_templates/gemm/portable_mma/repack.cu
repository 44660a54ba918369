// Copies A and B into lines that start and end on 16 bytes, with zeros after their last element.
// The grid's y is the operand, and a thread writes 16 bytes at a time.

#include "common/packet.cuh"

// The strides are those of the original, in elements.
struct Copy {
  const void* from;
  uint4* to;
  int64_t line_stride, element_stride, batch_stride;
  int64_t length, lines, chunks_in_line, chunks;
};

struct Arguments {
  Copy a, b;
  uint32_t size;  // Of an element.
};

template <class Element>
__device__ void copy_chunks(const Copy& copy) {
  constexpr int elements = 16 / sizeof(Element);
  // Neighbouring threads read neighbours, also where the copy is a transposition.
  const bool is_turned = copy.element_stride != 1;
  const uint64_t inner = is_turned ? copy.lines : copy.chunks_in_line;
  const uint64_t outer = is_turned ? copy.chunks_in_line : copy.lines;
  for (int64_t number = int64_t{blockIdx.x} * THREADS + threadIdx.x; number < copy.chunks;
       number += int64_t{gridDim.x} * THREADS) {
    const uint64_t rest = number / inner, matrix = rest / outer;
    const int64_t fast = number - rest * inner, slow = rest - matrix * outer;
    const int64_t line = is_turned ? fast : slow, chunk = is_turned ? slow : fast;
    const Element* from = static_cast<const Element*>(copy.from) + matrix * copy.batch_stride +
                          line * copy.line_stride + chunk * elements * copy.element_stride;
    const int left = min(copy.length - chunk * elements, int64_t{elements});
    kit::Packet<Element> packet{};
    for (int i = 0; i < elements; ++i) {
      if (i < left) packet[i] = from[i * copy.element_stride];
    }
    copy.to[(matrix * copy.lines + line) * copy.chunks_in_line + chunk] =
        kit::bit_cast<uint4>(packet);
  }
}

__global__ void __launch_bounds__(THREADS) KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Copy copy = blockIdx.y == 0 ? arguments.a : arguments.b;
  if (copy.from == nullptr) return;  // An alpha of 0 needs no operands.
  if (arguments.size == 1) return copy_chunks<uint8_t>(copy);
  arguments.size == 2 ? copy_chunks<uint16_t>(copy) : copy_chunks<uint32_t>(copy);
}
