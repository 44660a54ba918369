#include "emulator/instructions/system_call.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "emulator/core/kernel.hpp"
#include "emulator/instructions/addressing.hpp"

namespace warpwright::emulator {
namespace {

// The calling convention: arguments start at R4, and so does the result.
constexpr Slot first_argument(4);

// One lane's call.
class Call {
 public:
  explicit Call(Step& step) : step_(step) {}

  // The argument in the registers from `word` on.
  uint64_t argument(int word, int words = 2) const {
    uint64_t value = 0;
    while (words-- > 0) {
      const Slot slot = first_argument + word + words;
      step_.require_defined(step_.warp.registers.taint(slot).only(lane_bit(step_.lane)),
                            "is passed to the driver");
      value = value << 32 | step_.warp.registers.value(slot)[step_.lane];
    }
    return value;
  }

  template <typename Value>
  Value load(uint64_t address) const {
    const Place place = Accessor(step_, false).at(Space::generic, address, sizeof(Value));
    if (!place.is_defined(sizeof(Value)))
      throw Fault{Kind::uninitialized, "uninitialized data is printed"};
    Value value{};
    std::memcpy(&value, place.data, sizeof value);
    return value;
  }

  std::string string(uint64_t address, size_t longest = std::string::npos) const {
    if (address == 0) return "(null)";
    std::string text;
    while (text.size() < longest) {
      const char letter = load<char>(address++);
      if (letter == '\0') break;
      text += letter;
    }
    return text;
  }

 private:
  Step& step_;
};

// The arguments of printf lie in memory one after another, each aligned to its size.
class Printer {
 public:
  explicit Printer(const Call& call) : call_(call), next_(call.argument(2)) {}

  void print(std::string_view format) {
    for (size_t start = 0; (start = format.find('%')) != format.npos;) {
      const size_t end = format.find_first_not_of("-+ #.*0123456789hlzjt", start + 1);
      if (end == format.npos) break;
      text += format.substr(0, start);
      convert(format.substr(start, end - start), format[end]);
      format.remove_prefix(end + 1);
    }
    text += format;
  }

  std::string text;
  int arguments = 0;

 private:
  template <typename Value>
  Value take() {
    ++arguments;
    next_ = sass::round_up(next_, sizeof(Value)) + sizeof(Value);
    return call_.load<Value>(next_ - sizeof(Value));
  }

  template <typename Value>
  void append(const std::string& conversion, Value value) {
    const size_t start = text.size();
    text.resize(start + std::max(std::snprintf(nullptr, 0, conversion.c_str(), value), 0));
    std::snprintf(&text[start], text.size() - start + 1, conversion.c_str(), value);
  }

  void convert(std::string_view flags, char type) {
    std::string conversion;
    for (const char flag : flags) {
      conversion += flag == '*' ? std::to_string(take<int>()) : std::string(1, flag);
    }
    const size_t length = conversion.find_first_of("lzjt"), point = conversion.find('.');
    conversion = conversion.substr(0, length);
    const auto among = [&](std::string_view types) { return types.find(type) != types.npos; };
    if (among("diouxX") && length != conversion.npos) {
      append(conversion + "ll" + type, take<long long>());
    } else if (among("diouxXc")) {
      append(conversion + type, take<int>());
    } else if (among("aAeEfFgG")) {
      append(conversion + type, take<double>());
    } else if (type == 'p') {
      append(conversion + type, take<void*>());
    } else if (type == 's') {
      const size_t longest =
          point == conversion.npos ? point : std::strtoul(&conversion[point + 1], nullptr, 10);
      append(conversion + type, call_.string(take<uint64_t>(), longest).c_str());
    } else {
      text += type == '%' ? "%" : std::string(flags) + type;
    }
  }

  const Call& call_;
  uint64_t next_;
};

uint64_t print(Step& step) {
  const Call call(step);
  if (call.argument(0) == 0) return -1;
  Printer printer(call);
  printer.print(call.string(call.argument(0)));
  if (std::string* printed = step.grid().settings.printed) *printed += printer.text;
  return printer.arguments;
}

uint64_t fail_assertion(Step& step) {
  const Call call(step);
  const auto text = [](const Extent& index) {
    return fmt::format("[{},{},{}]", index[0], index[1], index[2]);
  };
  std::string lines;
  for (const int lane : LanesOf(step.lanes)) {
    step.lane = lane;
    lines += fmt::format(
        "{}{}:{}: {}: block: {}, thread: {} Assertion `{}` failed.", lines.empty() ? "" : "\n",
        call.string(call.argument(2)), call.argument(4, 1), call.string(call.argument(6)),
        text(step.block().index), text(step.warp.thread(lane)), call.string(call.argument(0)));
  }
  throw FailedAssertion(lines);
}

uint64_t allocate(Step& step) {
  GlobalMemory& memory = step.grid().memory;
  const uint64_t bytes = Call(step).argument(0);
  return bytes == 0 || bytes > memory.heap_room() ? 0 : memory.allocate(bytes, Residence::heap);
}

uint64_t release(Step& step) {
  GlobalMemory& memory = step.grid().memory;
  const uint64_t address = Call(step).argument(0);
  if (address == 0) return 0;
  const std::optional<Range> range = memory.range_of(address);
  if (!range || range->address != address || range->residence != Residence::heap) {
    throw Fault{
        fmt::format("{:#x} is freed twice, or did not come from a kernel's malloc", address)};
  }
  memory.release(address);
  return 0;
}

using Function = uint64_t (*)(Step&);

Function function_at(const Step& step, uint64_t address) {
  const auto& symbols = step.grid().kernel.module().cubin().elf.symbols;
  const auto symbol = static_cast<uint32_t>(address);
  if (address >> 32 != window::system_calls || symbol >= symbols.size()) {
    throw Fault{fmt::format("the kernel calls {:#x}, where there is no function", address)};
  }
  const std::string& name = symbols[symbol].name;
  if (name == "vprintf") return print;
  if (name == "__assertfail") return fail_assertion;
  if (name == "malloc") return allocate;
  if (name == "free") return release;
  throw Fault{Kind::unsupported,
              fmt::format("the emulator does not support the device function {}", name)};
}

}  // namespace

void system_call(Step& step, uint64_t address) {
  const Function function = function_at(step, address);
  WideLanes results{};
  for (const int lane : LanesOf(step.lanes)) {
    step.lane = lane;
    results[lane] = function(step);
  }
  ++step.cluster().events;
  step.write_wide(first_argument, results);
}

}  // namespace warpwright::emulator
