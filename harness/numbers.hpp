// The element types: their names, sizes and precision, and their bits on the host.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace warpwright::harness {

// Indexed by ww_type. Every `type` below is a ww_type that can be stored.
const std::vector<std::string>& type_names();

int size_of(int type);
bool is_integer(int type);
bool is_8_bit_float(int type);

// Rounding to nearest moves x by at most relative * |x| + absolute.
struct Rounding {
  double relative = 0;
  double absolute = 0;
};
Rounding rounding_of(int type);

// Where conversion to the type stops: infinity for those that overflow instead.
double saturation_of(int type);

double decode(int type, const void* element);
// Rounds to nearest, ties to even.
void encode(int type, double value, void* element);

}  // namespace warpwright::harness
