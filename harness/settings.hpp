// Problems as name=value settings: an operation's fields and scalars, the harness's own, and a few
// shorthands. All that parses throws std::invalid_argument.
#pragma once

#include <map>
#include <utility>

#include "harness/problem.hpp"

namespace warpwright::harness {

using Words = std::vector<std::string>;
using Settings = std::map<std::string, std::string>;
using SettingList = std::vector<std::pair<std::string, std::string>>;

// "data", "planted" and "seed" give way to an operation's names: "seed" then becomes "trial_seed".
std::string own_setting(const Schema& schema, const std::string& name);
Words setting_names(const Schema& schema);
bool is_count_setting(const Schema& schema, const std::string& name);
// The extents that have no default.
Words required_extents(const Schema& schema);
// The values of "dtype", which sets the first type, or for tf32 and f32_split the arithmetic.
Words dtype_names(const Schema& schema);
// Whether it is one that also sets the format of a layer's weights.
bool is_quantized(const std::string& dtype);
const Words& data_names();
const Words& planted_names();

// It gives the word's position.
int parse_word(std::string_view name, const std::string& text, const Words& words);
int64_t parse_count(std::string_view name, const std::string& text);
// From "name=value,name=value".
Settings parse_settings(const std::string& text);

// Any of setting_names(), but for the shorthands of a window.
void apply(Problem& problem, const std::string& name, const std::string& text);
// What is not given has its default. That of "dtype" is the operation's, or else f32.
Problem make_problem(const Schema& schema, Settings settings);
// One for each value of the operation's "pass", if it has that and it is not given. Otherwise one.
std::vector<Problem> make_problems(const Schema& schema, Settings settings);

// Empty if the operation has no type.
std::string dtype_of(const Problem& problem);
// A product's "op", or the "pass"; else empty.
std::string op_of(const Problem& problem);
// What differs from the defaults, apart from the dtype, op_of(), and a product's m, n and k.
SettingList extra_settings(const Problem& problem);
// "f16 nt 64x4096x4096 batch=2,beta=1", or "f16 conv forward n=8,c=3,k=64,h=9,w=9,r=3,s=3,pad=1"
std::string describe(const Problem& problem);
// "--dtype f16 --op nt -m 64 -n 4096 -k 4096 --set batch=2,beta=1"
std::string as_flags(const Problem& problem);

}  // namespace warpwright::harness
