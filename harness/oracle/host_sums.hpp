// The sums of a product, a convolution or a pooling in float64, on the CPU.
#pragma once

#include "harness/oracle/oracle.hpp"

namespace warpwright::harness {

// Of the terms of one element of D, and of their squares.
struct Sums {
  double products = 0;
  double squares = 0;

  void add(double term) {
    products += term;
    squares += term * term;
  }
};

std::vector<Sums> sums_on_host(const Device& device, const Problem& problem, const Inputs& inputs);

}  // namespace warpwright::harness
