// Atomic operations and reductions, on global and shared memory.
#include "emulator/instructions/addressing.hpp"
#include "emulator/instructions/number.hpp"
#include "emulator/instructions/polled_barrier.hpp"

namespace warpwright::emulator {
namespace {

// A vector is several words, each of which is updated apart.
struct Type {
  std::string_view name;
  uint32_t bytes;
  bool is_signed = false;
  std::optional<Format> format = {};
  int count = 1;
};

Type take_atomic_type(Decoder& decoder) {
  static constexpr Type types[] = {{"32", 4},
                                   {"S32", 4, true},
                                   {"64", 8},
                                   {"S64", 8, true},
                                   {"F32", 4, true, f32},
                                   {"F32x2", 4, true, f32, 2},
                                   {"F32x4", 4, true, f32, 4},
                                   {"F64", 8, true, f64},
                                   {"F16x2", 4, true, f16},
                                   {"F16x4", 4, true, f16, 2},
                                   {"F16x8", 4, true, f16, 4},
                                   {"BF16x2", 4, true, bf16},
                                   {"BF16x4", 4, true, bf16, 2},
                                   {"BF16x8", 4, true, bf16, 4}};
  for (const Type& type : types) {
    if (decoder.take(type.name)) return type;
  }
  return types[0];
}

class Update {
 public:
  explicit Update(Decoder& decoder)
      : counts_(decoder.take("POPC")),
        operation_(static_cast<Operation>(decoder.require(
            {"ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR", "EXCH", "CAS", "CAST"}))),
        type_(take_atomic_type(decoder)),
        flushed_(decoder.take("FTZ")) {
    decoder.ignore({"RN", "SPIN"});
    if (type_.format && operation_ != add) decoder.refuse("with that operation on floats");
  }

  const Type& type() const { return type_; }
  int operand_count() const { return counts_ ? 0 : operation_ >= swap ? 2 : 1; }
  // The lanes that count at one address are served together.
  Traffic::Use use() const { return counts_ ? Traffic::Use::other : Traffic::Use::atomic; }
  bool reads() const { return operation_ != exchange; }

  uint64_t result(uint64_t old, uint64_t a) const {
    return operation_ == swap_and_tell ? static_cast<uint64_t>(old == a) : old;
  }

  uint64_t next(uint64_t old, uint64_t a, uint64_t b) const {
    if (counts_) return old + 1;
    if (type_.format) return add_reals(old, a, *type_.format);
    const uint64_t bias = type_.is_signed ? uint64_t{1} << (8 * type_.bytes - 1) : 0;
    const bool less = (a ^ bias) < (old ^ bias);
    switch (operation_) {
      case add:
        return old + a;
      case minimum:
        return less ? a : old;
      case maximum:
        return less ? old : a;
      case increment:
        return old >= a ? 0 : old + 1;
      case decrement:
        return old == 0 || old > a ? a : old - 1;
      case both:
        return old & a;
      case either:
        return old | a;
      case differ:
        return old ^ a;
      case exchange:
        return a;
      default:
        return old == a ? b : old;
    }
  }

 private:
  enum Operation : uint8_t {
    add,
    minimum,
    maximum,
    increment,
    decrement,
    both,
    either,
    differ,
    exchange,
    swap,
    swap_and_tell
  };

  uint64_t add_reals(uint64_t old, uint64_t a, Format format) const {
    if (format == f64) {
      // A NaN passes through as it is, and infinities that cancel give a negative one.
      if (std::isnan(as_double(a))) return a;
      if (std::isnan(as_double(old))) return old;
      const double sum = as_double(old) + as_double(a);
      return bits_of(std::isnan(sum) ? -double{NAN} : sum);
    }
    const auto tidy = [&](uint64_t bits) { return flushed_ ? flush(bits, format) : bits; };
    uint64_t sums = 0;
    for (int shift = 0; shift < 32; shift += format.bits()) {
      const double sum =
          fused(decode(tidy(old >> shift), format), 1, decode(tidy(a >> shift), format));
      sums |= tidy(encode(sum, format)) << shift;
    }
    return sums;
  }

  bool counts_;  // .POPC.INC adds 1 for each lane.
  Operation operation_;
  Type type_;
  bool flushed_;
};

void require_initialized(const Step& step, Place place, uint32_t bytes) {
  if (place.is_defined(bytes)) return;
  step.report({Kind::uninitialized, "an atomic operation updates uninitialized memory"});
}

// Updates element `index` of what each lane addresses, and returns their results.
WideLanes update_memory(Step& step, const Update& update, Space space, const WideLanes& addresses,
                        int index, const std::array<Source, 2>& operands) {
  const uint32_t bytes = update.type().bytes;
  const auto read = [&](const Source& source) {
    if (bytes == 8) return step.read_wide(source);
    return each_lane<WideLanes>(std::identity(), step.read(source));
  };
  const WideLanes first = read(operands[0]), second = read(operands[1]);
  step.require_defined(step.collected, "is the operand of an atomic operation");
  Accessor accessor(step, false);
  WideLanes results{};
  for (const int lane : LanesOf(step.lanes)) {
    step.lane = lane;
    const Place place =
        accessor.at(space, addresses[lane], bytes * update.type().count) + bytes * index;
    if (update.reads()) {
      require_initialized(step, place, bytes);
    } else if (!place.is_defined(bytes)) {
      step.collected = step.collected | Taint::whole(lane_bit(lane), step.offset);
    }
    uint64_t old = 0;
    std::memcpy(&old, place.data, bytes);
    const uint64_t next = update.next(old, first[lane], second[lane]);
    place.assign(&next, bytes);
    if (next != old) ++step.cluster().events;
    results[lane] = update.result(old, first[lane]);
  }
  return results;
}

// Exchanges 16 bytes; with .CAS, only if they equal a.
Handler exchange_quads(Decoder& decoder, Space space) {
  constexpr uint32_t bytes = 16;
  const bool compares = decoder.require({"EXCH", "CAS"}) == 1;
  const Slot performed = decoder.optional_predicate_destination(), d = decoder.destination();
  const Address address = decoder.address(space != Space::shared);
  const Slot a = decoder.destination(), b = compares ? decoder.destination() : a;
  return [=](Step& step) {
    const WideLanes addresses = step.addresses(address);
    profile(step, space, {Traffic::Use::atomic, addresses, bytes});
    const Words expected(step, a, bytes), next(step, b, bytes);
    step.require_defined(expected.taint(bytes) | next.taint(bytes),
                         "is the operand of an atomic operation");
    Accessor accessor(step, false);
    Words old;
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      const Place place = accessor.at(space, addresses[lane], bytes);
      if (compares) require_initialized(step, place, bytes);
      old.load(lane, place, bytes);
      const auto equal = [&](const Lanes& x, const Lanes& y) { return x[lane] == y[lane]; };
      if (compares && !std::ranges::equal(old.values, expected.values, equal)) continue;
      next.store(lane, place, bytes);
      if (!std::ranges::equal(old.values, next.values, equal)) ++step.cluster().events;
    }
    old.write(step, d, bytes);
    step.set(performed, all_lanes, Taint());
  };
}

// ATOM [performed], old, [address], a, [b]. A reduction has no results. From sm_100,
// ATOMS.CAST tells in the predicate whether it swapped.
Handler atomic(Decoder& decoder) {
  const char letter = decoder.opcode().back();
  const Space space = letter == 'G'   ? Space::global
                      : letter == 'S' ? Space::shared
                                      : Space::generic;
  ignore_memory_hints(decoder);
  if (decoder.take("ARRIVE")) return arrive_at_polled_barrier(decoder, false);
  if (decoder.take("128")) return exchange_quads(decoder, space);
  const Update update(decoder);
  const Slot performed = decoder.optional_predicate_destination();
  const Slot d = decoder.at(sass::OperandKind::memory) ? Slot() : decoder.destination();
  const Address address = decoder.address(space != Space::shared);
  const Source a = update.operand_count() > 0 ? decoder.integer() : Source();
  const Source b = update.operand_count() > 1 ? decoder.integer() : Source();
  return [=](Step& step) {
    const WideLanes addresses = step.addresses(address);
    profile(step, space, {update.use(), addresses, update.type().bytes * update.type().count});
    for (int index = 0; index < update.type().count; ++index) {
      Source element = a;
      element.slot = a.slot + index;
      const WideLanes results = update_memory(step, update, space, addresses, index, {element, b});
      if (update.type().bytes == 8) {
        step.write_wide(d, results);
      } else {
        step.write(d + index, each_lane(std::identity(), results));
      }
      step.set(performed,
               space == Space::shared ? lanes_where(std::identity(), results) : all_lanes, Taint());
    }
  };
}

}  // namespace

Opcodes atomic_opcodes() {
  return {
      {"ATOM", atomic}, {"ATOMG", atomic}, {"ATOMS", atomic}, {"RED", atomic}, {"REDG", atomic}};
}

}  // namespace warpwright::emulator
