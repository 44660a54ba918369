// Where the elements of an implicit matrix lie in a tensor. places.py is the host's half.
//
// An index along an axis of the matrix has four digits, such as (q, p, m, n) for output pixels or
// (c, s, r, t) for taps. Each digit moves through the tensor, and an element lies at the sum of its
// row's and its column's moves. So an index is decoded once, and an element costs a few additions.
#pragma once

#include <type_traits>

#include "common/divisor.cuh"

namespace implicit {

struct Digits {
  int first, second, third, fourth;
};

// Like kit::Divisor, for dividends below 2^31. Its quotient needs no correction, which halves the
// chain of dependent instructions that decodes a term in the main loop.
struct QuickDivisor {
  __device__ uint32_t take_from(uint32_t& index) const {
    const uint32_t dividend = index;
    index = uint64_t{dividend} * inverse >> shift;
    return dividend - index * value;
  }

  uint32_t value, inverse, shift;
};

template <class Index>
using Divisor = std::conditional_t<sizeof(Index) == 4, QuickDivisor, kit::Divisor<Index>>;

// The extents of an axis's digits, from the least significant. Index is uint32_t or uint64_t.
template <class Index>
struct Axis {
  __device__ Digits digits(Index index) const {
    const int low = first.take_from(index), middle = second.take_from(index);
    const int high = third.take_from(index);
    return {low, middle, high, static_cast<int>(index)};
  }

  Index count;
  Divisor<Index> first, second, third;
};

// Three kinds of coordinates follow. Their Bounds tell a tensor's elements from its padding, and
// contain nothing unless the place `exists`.

// For a matrix that never leaves its tensor.
struct Unbounded {
  struct Bounds {
    __device__ bool contain(Unbounded, bool exists) const { return exists; }
  };

  __device__ Unbounded operator+(Unbounded) const { return {}; }
  __device__ Unbounded operator*(int) const { return {}; }
};

// w, h and d as signed fields of one word. One subtraction compares all three with the last
// element's, and the lowest that is outside shows as the sign of its field or of the difference.
struct Packed {
  // The top bit is in no field, but counts among the signs. So adding it leaves every tensor.
  static constexpr uint32_t nowhere = 1U << 31;

  struct Bounds {
    __device__ bool contain(Packed at, bool exists) const {
      return ((at.fields | ((exists ? last : ~0U) - at.fields)) & signs) == 0;
    }

    uint32_t last, signs;
  };

  __device__ Packed operator+(Packed other) const { return {fields + other.fields}; }
  __device__ Packed operator*(int times) const { return {fields * times}; }

  uint32_t fields;
};

// For images of any size. A negative coordinate wraps around to one beyond the extent.
struct Separate {
  struct Bounds {
    __device__ bool contain(Separate at, bool exists) const {
      return exists & (at.w < w) & (at.h < h) & (at.d < d);
    }

    uint32_t w, h, d;
  };

  __device__ Separate operator+(Separate other) const {
    return {w + other.w, h + other.h, d + other.d};
  }
  __device__ Separate operator*(int times) const { return {w * times, h * times, d * times}; }

  uint32_t w, h, d;
};

// The offset counts elements. A 32-bit one wraps, and is right again once all moves are added.
template <class Index, class CoordinatesType>
struct alignas(8) Place {
  using Coordinates = CoordinatesType;

  __device__ Place operator+(const Place& other) const {
    return {offset + other.offset, coordinates + other.coordinates};
  }
  __device__ Place operator*(int times) const { return {offset * times, coordinates * times}; }

  std::conditional_t<sizeof(Index) == 4, uint32_t, int64_t> offset;
  Coordinates coordinates;
};

template <class Index>
using BoundedPlace = Place<Index, std::conditional_t<sizeof(Index) == 4, Packed, Separate>>;

// A move for each digit.
template <class Place>
struct Walk {
  __device__ Place at(Digits digits) const {
    return first * digits.first + second * digits.second + third * digits.third +
           fourth * digits.fourth;
  }
  // Places that are known to be evenly spaced need no digits.
  template <bool IsEven = false, class Index>
  __device__ Place at(const Axis<Index>& axis, Index index) const {
    return IsEven ? first * static_cast<int>(index) : at(axis.digits(index));
  }

  Place first, second, third, fourth;
};

// The matrices that a tensor stands for. The digits of `matrices` are a phase's three, and the
// group. The `columns` of A and of B both run along the sum.
template <class PlaceType>
struct View {
  using Place = PlaceType;

  __device__ Place origin_of(Digits matrix) const { return origin + matrices.at(matrix); }
  __device__ bool has(const Place& place, bool exists = true) const {
    return bounds.contain(place.coordinates, exists);
  }

  Place origin;
  Walk<Place> matrices, rows, columns;
  Place::Coordinates::Bounds bounds;
};

}  // namespace implicit
