#include "emulator/host/trace.hpp"

#include <fmt/core.h>

#include <set>

#include "emulator/core/kernel.hpp"
#include "emulator/reports/report.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

std::string variable_of(const std::string& name) { return name.substr(0, name.find('[')); }

// A register can hold another name in a gap of one's range, so the innermost range wins.
std::string name_at(const sass::DebugTable& debug, const std::string& physical, uint32_t offset) {
  const sass::DebugTable::RegisterName* best = nullptr;
  for (const auto& entry : debug.registers) {
    if (entry.where != physical || offset < entry.begin || offset >= entry.end) continue;
    if (best == nullptr || entry.begin > best->begin) best = &entry;
  }
  return best != nullptr ? best->name : physical;
}

void check_names(const sass::CubinKernel& kernel, const std::vector<std::string>& names) {
  std::set<std::string> known;
  for (int slot = 0; slot < Slot::count; ++slot) known.insert(Slot(slot).name());
  for (const auto& entry : kernel.debug.registers) {
    known.insert({entry.name, variable_of(entry.name)});
  }
  for (const std::string& name : names) {
    if (known.contains(name)) continue;
    const std::string similar = closest(name, {known.begin(), known.end()});
    throw Error(Failure::bad_input,
                fmt::format("kernel '{}' has no register named '{}'", kernel.name, name),
                {similar.empty() ? "trace a name that the source declares, or a number such as R7"
                                 : fmt::format("did you mean '{}'?", similar)});
  }
}

std::string value_text(const Registers& registers, Slot slot, int lane) {
  if (has_lane(registers.taint(slot).lanes(), lane)) return "uninitialized";
  if (slot.is_predicate()) return has_lane(registers.predicate(slot), lane) ? "true" : "false";
  // Registers have no types. Small and negative integers make implausible floats.
  const uint32_t bits = registers.value(slot)[lane];
  const auto integer = static_cast<int32_t>(bits);
  constexpr int32_t plausible = 1 << 23;
  if (integer > -plausible && integer < plausible)
    return fmt::format("{:#010x} ({})", bits, integer);
  return fmt::format("{:#010x} ({} or {}f)", bits, integer, as_float(bits));
}

}  // namespace

Observer make_tracer(const sass::CubinKernel& kernel, const TraceRequest& request,
                     std::function<void(const std::string&)> print) {
  check_names(kernel, request.names);
  const std::set<std::string> wanted(request.names.begin(), request.names.end());
  return
      [=, print = std::move(print)](const Warp& warp, const Operation& operation, LaneMask lanes) {
        if (warp.block.index != request.block) return;
        const Kernel& running = warp.block.cluster.grid.kernel;
        for (const int thread : request.threads) {
          const int lane = thread % warp_size;
          if (thread / warp_size != warp.index) continue;
          for (const Slot slot : operation.dependencies.writes) {
            if (!slot.is_uniform() && !has_lane(lanes, lane)) continue;
            const std::string name = name_at(running.image().debug, slot.name(), operation.offset);
            if (wanted.contains(name) || wanted.contains(variable_of(name)) ||
                wanted.contains(slot.name())) {
              print(fmt::format("thread {}: {} = {} at {}", thread, name,
                                value_text(warp.registers, slot, lane),
                                to_string(Site::at(running, operation.offset))));
            }
          }
        }
      };
}

}  // namespace warpwright::emulator
