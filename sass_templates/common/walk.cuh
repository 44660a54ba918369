// How threads share out the packets of tensors that are [outer, inner, rows, columns]. walk.py
// makes the arguments.
#pragma once

#include "common/divisor.cuh"

namespace kit {

struct Place {
  uint32_t outer, inner, row, column;
};

template <class T>
struct Rows {
  __device__ T* at(const Place& place) const {
    return data + (uint64_t{place.outer} * outer_stride + uint64_t{place.inner} * inner_stride +
                   uint64_t{place.row} * row_stride + place.column);
  }

  T* data;
  uint32_t outer_stride, inner_stride, row_stride;  // Wider ones would triple the multiplications.
};

template <int Threads, int Turns>
struct Walk {
  // A block takes one run of accesses. This is the thread's access in one of its turns.
  __device__ static uint32_t access(uint32_t run, int turn) {
    return (run * Turns + turn) * Threads + threadIdx.x;
  }

  __device__ Place place_of(uint32_t access, int width) const {
    const uint32_t column = in_row.take_from(access) * width, row = rows.take_from(access);
    const auto [quotient, remainder] = inner.divide(access);
    return {quotient, remainder, row, column};
  }

  Divisor<uint32_t> in_row, rows, inner;
  uint32_t accesses;
};

}  // namespace kit
