#include "generator/fusion/kernels/random.hpp"

namespace warpwright::fusion {
namespace {

using ir::Value;

constexpr int rounds = 10;
constexpr std::int64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
constexpr std::int64_t key_steps[] = {0x9E3779B9, 0xBB67AE85};
constexpr int draw_shift = 54;  // A position is below 2^56, and there are fewer than 2^10 draws.

Value low(const Value& pair) { return ir::cast("trunc", pair, "i32"); }
Value high(const Value& pair) { return low(pair >> 32); }

}  // namespace

RandomBits::RandomBits(Frame& frame) : seed_(frame.word(Word::random_seed)) {
  const ir::Variable offset(frame.word(Word::random_offset));
  const Value pointer = frame.word(Word::random_offset_pointer);
  frame.writer.when(ir::compare("icmp ne", pointer, pointer.like(0)), [&] {
    offset.set(offset.get() + ir::load(ir::Space::global, pointer, "i64", 8));
  });
  offset_ = offset.get();
}

ir::Values RandomBits::four(const Value& first, std::int64_t draw) const {
  const Value place = (first >> 2) | (draw << draw_shift);
  ir::Values words = {low(place), high(place), low(offset_), high(offset_)};
  Value keys[] = {low(seed_), high(seed_)};
  for (int round = 0; round < rounds; ++round) {
    const Value left = ir::cast("zext", words[0], "i64") * multipliers[0];
    const Value right = ir::cast("zext", words[2], "i64") * multipliers[1];
    words = {high(right) ^ words[1] ^ keys[0], low(right), high(left) ^ words[3] ^ keys[1],
             low(left)};
    for (int half = 0; half < 2; ++half) keys[half] = keys[half] + key_steps[half];
  }
  return words;
}

Value RandomBits::one(const Value& position, std::int64_t draw) const {
  const ir::Values words = four(position, draw);
  const Value is_even = (position & 1) == 0;
  return select((position & 2) == 0, select(is_even, words[0], words[1]),
                select(is_even, words[2], words[3]));
}

}  // namespace warpwright::fusion
