// The profile as one HTML page.
#include <fmt/core.h>

#include "emulator/reports/profile.hpp"

namespace warpwright::emulator {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Warpwright profile</title>
<style>
:root { color-scheme: light dark; --rule: #8884; --dim: #888; }
body { font: 14px/1.45 system-ui, sans-serif; margin: 2em; }
h1 { font-size: 1.5em; }
h2 { font: bold 1.1em ui-monospace, monospace; margin: 2.5em 0 .6em; overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 1px 10px; text-align: right; white-space: nowrap; }
thead th { position: sticky; top: 0; background: Canvas; border-bottom: 1px solid var(--rule); }
tbody tr:hover { background: #8882; }
.text { text-align: left; width: 100%; font-family: ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; }
.line, .idle .text, .gap td { color: var(--dim); }
.file th { text-align: left; padding-top: .8em; font-weight: 600; white-space: normal; }
.total { font-weight: bold; }
.share { min-width: 8em; background: linear-gradient(to left, #38f5 var(--share), transparent 0); }
.waste { background: rgb(255 80 0 / var(--waste)); }
dl { display: grid; grid-template-columns: max-content auto; gap: 0 1em; color: var(--dim); }
dt { font-weight: 600; }
dd { margin: 0; }
</style>
<h1>Warpwright profile</h1>
<p>These are counts from the emulator, not times. Blue is the share of the instructions. Orange deepens with the share of the work that is lost.
)";

// Lines without instructions are shown where at most this many separate two that have some.
constexpr int longest_gap = 6;

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    html += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : std::string(1, letter);
  }
  return html;
}

std::string table_start(std::string_view first, std::string_view second) {
  std::string html = fmt::format("<table>\n<thead><tr><th>{}<th class=text>{}", first, second);
  for (const ProfileColumn& column : profile_columns()) {
    html += fmt::format("<th title=\"{}\">{}", column.meaning, column.title);
  }
  return html + "\n<tbody>\n";
}

std::string row(std::string_view style, std::string_view label, std::string_view text,
                const Counts& counts, uint64_t all_instructions) {
  std::string html =
      fmt::format("<tr class=\"{}\"><td class=line>{}<td class=text>{}", style, label, text);
  for (const ProfileColumn& column : profile_columns()) {
    if (&column == profile_columns().data() && all_instructions != 0) {
      html += fmt::format("<td class=share style=\"--share:{:.1f}%\">",
                          100.0 * counts[Counts::instructions] / all_instructions);
    } else if (const double waste = column.waste(counts); waste >= 0.01) {
      html += fmt::format("<td class=waste style=\"--waste:{:.2f}\">", 0.6 * waste);
    } else {
      html += "<td>";
    }
    html += column.text(counts);
  }
  return html + "\n";
}

std::string overview(const Profile& profile) {
  uint64_t instructions = 0;
  for (const KernelProfile& kernel : profile) instructions += kernel.total()[Counts::instructions];
  std::string html = table_start("launches", "kernel");
  for (size_t index = 0; index < profile.size(); ++index) {
    const KernelProfile& kernel = profile[index];
    const std::string link =
        fmt::format("<a href=\"#kernel{}\">{}</a>", index, escaped(kernel.name));
    html += row("", std::to_string(kernel.launches), link, kernel.total(), instructions);
  }
  html += "</table>\n<dl>\n";
  for (const ProfileColumn& column : profile_columns()) {
    html += fmt::format("<dt>{}<dd>{}\n", column.title, column.meaning);
  }
  return html + "</dl>\n";
}

std::string listing(const KernelProfile& kernel, SourceFiles& sources) {
  const Counts total = kernel.total();
  std::string html = table_start("line", "source") + row("total", "", "all", total, 0);
  const ProfilePlace* previous = nullptr;
  for (const auto& [place, counts] : kernel.rows) {
    if (previous == nullptr || previous->file != place.file) {
      html +=
          fmt::format("<tr class=file><th colspan={}>{}\n", profile_columns().size() + 2,
                      place.file.empty() ? "Instructions with no source line; -lineinfo adds them"
                                         : escaped(place.file));
    } else if (place.line - previous->line > longest_gap + 1) {
      html += row("gap", "&vellip;", "", {}, 0);
    } else {
      for (int line = previous->line + 1; line < place.line; ++line) {
        html += row("idle", std::to_string(line), escaped(sources.text({place.file, line})), {}, 0);
      }
    }
    html += row("", place.file.empty() ? short_name(place) : std::to_string(place.line),
                escaped(sources.text(place)), counts, total[Counts::instructions]);
    previous = &place;
  }
  return html + "</table>\n";
}

}  // namespace

std::string profile_page(const Profile& profile) {
  SourceFiles sources;
  std::string html = std::string(head) + overview(profile);
  for (size_t index = 0; index < profile.size(); ++index) {
    html += fmt::format("<h2 id=kernel{}>{}</h2>\n{}", index, escaped(profile[index].name),
                        listing(profile[index], sources));
  }
  return html + "</html>\n";
}

}  // namespace warpwright::emulator
