// Packs weights in three launches. Each reads what those before it wrote.
#include "pack_weights/shared/words.cuh"

using namespace weight_only;

enum Launch : int { header_and_records, order, codes };

template <class T>
struct Matrices {
  __device__ T operator()(int expert, int row, int column) const {
    return data[expert * stride_0 + row * stride_1 + column];
  }

  const T* data;
  int64_t stride_0, stride_1;
};

struct Floats {
  __device__ float operator()(int expert, int row, int column) const {
    const int64_t at = expert * stride_0 + row * stride_1 + column;
    if (is_f32) return static_cast<const float*>(data)[at];
    return is_bf16 ? __bfloat162float(static_cast<const __nv_bfloat16*>(data)[at])
                   : __half2float(static_cast<const __half*>(data)[at]);
  }

  const void* data;
  int64_t stride_0, stride_1;
  int is_f32, is_bf16;
};

struct Source {
  Floats w, scales;
  Matrices<int> codes, zeros;
  Matrices<uint8_t> blocks, exponents;
  const int* g_idx;
  int source, asymmetric, has_zeros;
};

struct Arguments {
  Source from;
  Layout layout;
  uint32_t* to;
  int launch;
};

template <class T>
__device__ T& at(uint32_t* buffer, Place place) {
  return reinterpret_cast<T*>(buffer + place.word)[place.shift / 8 / sizeof(T)];
}

// A warp takes a group of a row. The last group's records reach to the end of its tile.
__device__ void write_records(const Arguments& a, Slot slot, int group) {
  const Layout& layout = a.layout;
  const int lane = threadIdx.x % 32, row = layout.row_of(slot);
  const int begin = group * layout.group, end = min(begin + layout.group, layout.k);
  Scaling scaling{};
  if (row < layout.rows && a.from.source != plain) {
    scaling = given_scaling(layout, a.from, slot.expert, row, group);
  } else if (row < layout.rows) {
    Range range;
#pragma unroll 1
    for (int i = begin + lane; i < end; i += 32) range.add(a.from.w(slot.expert, row, i));
#pragma unroll 1
    for (int distance = 1; distance < 32; distance *= 2) {
      const Range other = {__shfl_xor_sync(~0U, range.low, distance),
                           __shfl_xor_sync(~0U, range.high, distance)};
      range.add(other.low);
      range.add(other.high);
    }
    scaling = scaling_for(layout, a.from.asymmetric, range);
  }
  const int reach = end == layout.k ? layout.steps() * step_terms : end;
#pragma unroll 1
  for (int term = begin + lane * layout.span(); term < reach; term += 32 * layout.span()) {
    if (layout.format == mxfp4) {
      at<uint8_t>(a.to, layout.scale(slot, term)) = scaling.scale;
    } else {
      at<uint16_t>(a.to, layout.scale(slot, term)) = scaling.scale;
      at<uint8_t>(a.to, layout.zero(slot, term)) = scaling.zero;
    }
  }
}

// A warp lists the columns of a group. If there are too many or too few, it spoils the header.
__device__ void write_order(const Arguments& a, int expert, int group) {
  const int lane = threadIdx.x % 32, k = a.layout.k;
  const int begin = group * a.layout.group, size = min(a.layout.group, k - begin);
  uint32_t* const columns = a.to + a.layout.order_start(expert) + begin;
  int found = 0;
#pragma unroll 1
  for (int column = lane; column - lane < k; column += 32) {
    const bool is_member = column < k && a.from.g_idx[int64_t{expert} * k + column] == group;
    const unsigned members = __ballot_sync(~0U, is_member);
    const int rank = found + __popc(members % (1U << lane));
    if (is_member && rank < size) columns[rank] = column;
    found += __popc(members);
  }
#pragma unroll 1
  for (int rank = found + lane; rank < size; rank += 32) columns[rank] = 0;
  if (found != size && lane == 0) atomicMax(a.to + complaint_word, group + 1);
}

__device__ void write_codes(const Arguments& a, int64_t index) {
  const Layout& layout = a.layout;
  const TileWord word(layout, index);
  if (!word.is_code) return;
  const auto scaling_of = [&](Slot slot, int term) -> Scaling {
    if (layout.format == mxfp4) return {at<uint8_t>(a.to, layout.scale(slot, term)), 0};
    return {at<uint16_t>(a.to, layout.scale(slot, term)),
            at<uint8_t>(a.to, layout.zero(slot, term))};
  };
  const auto column_of = [&](int expert, int term) -> int {
    return layout.is_reordered ? a.to[layout.order_start(expert) + term] : term;
  };
  a.to[index] = code_word(layout, a.from, word, scaling_of, column_of);
}

// The grid's y is the expert.
__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Layout& layout = a.layout;
  const int expert = blockIdx.y, groups = (layout.k + layout.group - 1) / layout.group;
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x, warp = thread / 32;
  if (a.launch == header_and_records) {
    if (expert == 0 && warp == 0) a.to[thread] = header_word(layout, thread);
    const int row = warp / groups;
    if (row < layout.strips() * strip_rows)
      write_records(a, {expert, row / strip_rows, row % strip_rows}, warp % groups);
  } else if (a.launch == order) {
    if (warp < groups) write_order(a, expert, warp);
  } else if (const int64_t index = layout.step_start(expert, 0) + thread;
             index < layout.step_start(expert + 1, 0)) {
    write_codes(a, index);
  }
}
