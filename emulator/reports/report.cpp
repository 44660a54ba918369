#include "emulator/reports/report.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "emulator/core/kernel.hpp"

namespace warpwright::emulator {
namespace {

static_assert(kind_names.size() == static_cast<size_t>(Kind::unsupported) + 1);

nlohmann::json site_json(const Site& site) {
  auto frames = nlohmann::json::array();
  for (const SourceLocation& frame : site.frames) {
    frames.push_back({{"file", frame.file}, {"line", frame.line}});
  }
  return {{"offset", site.offset}, {"instruction", site.instruction}, {"frames", frames}};
}

}  // namespace

Site Site::at(const Kernel& kernel, uint32_t offset) {
  Site site{offset, kernel.instruction_text(offset)};
  if (!site.instruction.empty()) site.frames = kernel.lines().at(offset);
  return site;
}

std::string to_string(const Site& site) {
  std::string text = fmt::format("{:#x}", site.offset);
  if (!site.instruction.empty()) text += " `" + site.instruction + "`";
  const char* separator = " (";
  for (const SourceLocation& frame : site.frames) {
    text += std::exchange(separator, ", inlined at ") + to_string(frame);
  }
  return site.frames.empty() ? text : text + ")";
}

Report::Report(const Fault& fault, const Warp& warp, int lane, uint32_t offset)
    : kind(fault.kind),
      message(fault.message),
      block(warp.block.index),
      thread(warp.thread(lane)),
      warp(warp.index),
      lane(lane) {
  const Kernel& kernel = warp.block.cluster.grid.kernel;
  symbol = kernel.image().name;
  site = Site::at(kernel, offset);
  for (const auto& [text, other] : fault.notes) {
    notes.push_back({text, other ? std::optional(Site::at(kernel, *other)) : std::nullopt});
  }
}

Error Report::as_error() const {
  std::vector<std::string> lines{
      fmt::format("in kernel '{}' at {}", demangled(symbol), to_string(site)),
      fmt::format("in block {}, thread {}, which is lane {} of warp {}", to_string(block),
                  to_string(thread), lane, warp)};
  for (const Note& note : notes) {
    lines.push_back(note.site ? note.text + " at " + to_string(*note.site) : note.text);
  }
  if (site.frames.empty() && !site.instruction.empty()) {
    lines.emplace_back("build with -lineinfo to see source lines");
  }
  return {Failure::check, fmt::format("{} [{}]", message, kind_names[static_cast<size_t>(kind)]),
          lines};
}

nlohmann::json Report::as_json() const {
  auto listed = nlohmann::json::array();
  for (const Note& note : notes) {
    listed.push_back({{"text", note.text}});
    if (note.site) listed.back()["place"] = site_json(*note.site);
  }
  return {{"kind", kind_names[static_cast<size_t>(kind)]},
          {"message", message},
          {"kernel", demangled(symbol)},
          {"place", site_json(site)},
          {"block", block},
          {"thread", thread},
          {"notes", listed}};
}

std::string to_string(const Extent& index) {
  return fmt::format("({}, {}, {})", index[0], index[1], index[2]);
}

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;  // A C name such as "f" would be taken for a type.
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!text) return symbol;
  const std::string_view name = text.get(), result = "void ";
  return std::string(name.starts_with(result) ? name.substr(result.size()) : name);
}

}  // namespace warpwright::emulator
