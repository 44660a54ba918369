#include "harness/bench/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace warpwright::harness {
namespace {

constexpr const char* style = R"(
:root { color-scheme: light dark; --ours: #1f77d0; --peer: #d9822b; --line: #8884; --faint: #888 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2.2em }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; white-space: nowrap }
th, td { border-bottom: 1px solid var(--line) }
.text { text-align: left }
.variant { font: 12px ui-monospace, monospace; color: var(--faint); white-space: normal }
.bar { position: relative; width: 10em; height: .9em }
.bar::after { content: ""; position: absolute; left: 50%; height: 100%; border-left: 1px solid }
.bar span { position: absolute; height: 100%; background: var(--ours) }
.bar .behind { background: var(--peer) }
svg { width: 100%; max-width: 780px; font-size: 12px; fill: currentColor }
.grid { stroke: var(--line) }
.roof { fill: none; stroke: currentColor; stroke-width: 1.5 }
.ours { fill: var(--ours); fill-opacity: .75 }
.peer { fill: none; stroke: var(--peer); stroke-width: 1.5 }
)";

std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) {
    const bool is_special = letter == '&' || letter == '<' || letter == '>' || letter == '"';
    result += is_special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string number_cell(double value, int decimals) {
  return std::isfinite(value) ? fmt::format("<td>{:.{}f}", value, decimals) : "<td>&ndash;";
}

// On a logarithmic scale from a half to double.
std::string ratio_cells(double ratio) {
  if (!std::isfinite(ratio)) return "<td>&ndash;<td>";
  const double width = 50 * std::min(std::abs(std::log2(ratio)), 1.0);
  return fmt::format(
      R"({}<td><div class="bar"><span {}style="left:{:.1f}%;width:{:.1f}%"></span></div>)",
      number_cell(ratio, 2), ratio < 1 ? R"(class="behind" )" : "", ratio < 1 ? 50 - width : 50,
      width);
}

std::string table(const std::string& headings, const std::string& body) {
  return fmt::format("<div class=\"scroll\"><table>\n<tr>{}\n{}</table></div>\n", headings, body);
}

// Maps a range of values, widened to powers of two, to pixels.
class LogAxis {
 public:
  LogAxis(double least, double most, double from, double to)
      : low_(std::floor(std::log2(least))),
        high_(std::max<int>(std::ceil(std::log2(most)), low_ + 1)),
        from_(from),
        to_(to) {}

  double operator()(double value) const {
    return std::lerp(from_, to_, (std::log2(value) - low_) / (high_ - low_));
  }
  double least() const { return std::exp2(low_); }
  double most() const { return std::exp2(high_); }
  std::vector<double> ticks() const {
    std::vector<double> all;
    for (int power = low_; power <= high_; power += 1 + (high_ - low_) / 12) {
      all.push_back(std::exp2(power));
    }
    return all;
  }

 private:
  int low_, high_;
  double from_, to_;
};

struct Point {
  double intensity;  // Operations for each byte.
  double rate;       // In TFLOP/s.
  const char* side;
  std::string label;
};

std::vector<Point> points_of(const Summary& summary) {
  std::vector<Point> points;
  for (const Row* row : summary.rows) {
    const double operations = row->problem.operations();
    for (const auto& [side, timed] : {std::pair{"peer", &row->peer}, {"ours", &row->ours}}) {
      if (!*timed || operations == 0 || (*timed)->timing.median_us <= 0) continue;
      points.push_back({operations / least_bytes(row->problem),
                        operations / (*timed)->timing.median_us / 1e6, side, row->shape()});
    }
  }
  return points;
}

std::string roofline(const Summary& summary, const Ceilings& ceilings, const std::string& peer) {
  const std::vector<Point> points = points_of(summary);
  if (points.empty()) return "";
  const double peak = ceilings.operations_per_us(summary.rows[0]->problem) / 1e6;
  const double bandwidth = ceilings.bytes_per_us / 1e6;
  const double ridge = peak / bandwidth;
  const auto [leftmost, rightmost] = std::ranges::minmax(points, {}, &Point::intensity);
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &Point::rate);
  const LogAxis x(std::min(leftmost.intensity, ridge) / 1.1,
                  std::max(rightmost.intensity, ridge) * 1.1, 75, 700);
  const LogAxis y(std::min(lowest.rate, bandwidth * x.least()) / 1.05,
                  std::max(highest.rate, peak) * 1.2, 300, 12);

  std::string svg = R"(<svg viewBox="0 0 720 345" role="img" aria-label="Roofline plot">)";
  for (const double tick : x.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} 12V300"/>)"
                       R"(<text x="{0:.1f}" y="316" text-anchor="middle">{1:.5g}</text>)",
                       x(tick), tick);
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M75 {0:.1f}H700"/>)"
                       R"(<text x="69" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
                       y(tick), tick);
  }
  svg += fmt::format(
      R"(<path class="roof" d="M75 {:.1f}L{:.1f} {:.1f}H700"/>)"
      R"(<text x="696" y="{:.1f}" text-anchor="end">{:.0f} TFLOP/s, {:.1f} TB/s</text>)",
      y(bandwidth * x.least()), x(ridge), y(peak), y(peak) - 7, peak, bandwidth);
  svg +=
      R"svg(<text x="388" y="338" text-anchor="middle">operations for each byte moved</text>)svg"
      R"svg(<text transform="translate(12 156) rotate(-90)" text-anchor="middle">TFLOP/s</text>)svg"
      R"(<circle class="ours" cx="80" cy="334" r="4"/><text x="90" y="338">Warpwright</text>)";
  if (!peer.empty()) {
    svg += fmt::format(
        R"(<circle class="peer" cx="580" cy="334" r="4"/><text x="590" y="338">{}</text>)",
        escaped(peer));
  }
  for (const Point& point : points) {
    svg += fmt::format(
        "\n"
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="4"><title>{}: {:.4g} TFLOP/s</title></circle>)",
        point.side, x(point.intensity), y(point.rate), escaped(point.label), point.rate);
  }
  return svg + "</svg>\n";
}

std::string overview(const std::vector<Summary>& summaries) {
  std::string body;
  for (size_t index = 0; index < summaries.size(); ++index) {
    const Summary& summary = summaries[index];
    body +=
        fmt::format(R"(<tr><td class="text"><a href="#suite{}">{}</a><td class="text">{}<td>{})",
                    index, escaped(summary.suite), summary.dtype, summary.rows.size()) +
        ratio_cells(summary.ratio.mean) + number_cell(summary.ratio.least, 2) +
        number_cell(summary.untuned_ratio.mean, 2) + number_cell(summary.untuned_ratio.least, 2) +
        number_cell(100 * summary.floor_share.mean, 0) + "\n";
  }
  return table(R"(<th class="text">suite<th class="text">type<th>shapes<th>ratio<th><th>worst)"
               "<th>untuned ratio<th>worst<th>% of roofline",
               body);
}

std::string details(const Summary& summary) {
  std::string body;
  for (const Row* row : summary.rows) {
    const double ours = us_of(row->ours);
    const std::string wrong = row->failures.empty() ? "" : " (some candidates were wrong)";
    body += R"(<tr><td class="text">)" + escaped(row->shape()) + number_cell(ours, 2) +
            number_cell(us_of(row->peer), 2) + ratio_cells(row->ratio()) +
            number_cell(row->floor_us, 2) + number_cell(row->problem.operations() / ours / 1e6, 1) +
            R"(<td class="text variant">)" + escaped(row->ours ? row->ours->candidate.name() : "") +
            wrong + "\n";
  }
  return table(R"(<th class="text">shape<th>ours, &micro;s<th>peer, &micro;s<th>ratio<th>)"
               R"(<th>floor, &micro;s<th>TFLOP/s<th class="text">variant)",
               body);
}

}  // namespace

std::string html_report(const std::string& device, const std::string& peer,
                        const Ceilings& ceilings, const std::vector<Row>& rows) {
  const std::vector<Summary> summaries = summarize(rows);
  std::string page = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n"
      "<title>Warpwright on {0}</title>\n<style>{1}</style>\n<h1>Warpwright on {0}</h1>\n",
      escaped(device), style);
  page += peer.empty()
              ? "<p>No peer was timed, so there are no ratios."
              : fmt::format(
                    "<p>A ratio is the time of {} over ours, so above 1 is faster. It sets "
                    "the best of its top candidates against our choice; the untuned ratio "
                    "sets its default against our cost model's choice.",
                    escaped(peer));
  page += " A suite's figures are geometric means.</p>\n" + overview(summaries);
  for (size_t index = 0; index < summaries.size(); ++index) {
    const Summary& summary = summaries[index];
    page += fmt::format("<h2 id=\"suite{}\">{} in {}</h2>\n", index, escaped(summary.suite),
                        summary.dtype) +
            roofline(summary, ceilings, peer) + details(summary);
  }
  return page + "</html>\n";
}

}  // namespace warpwright::harness
