#include "diagnostics/pages/html.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace octavo {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #2f6fb7; --bad: #d1495b; --good: #2fbf71; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1080px; margin: 1.5em auto; padding: 0 1em; }
h1 { font-size: 1.5em; } h2 { font-size: 1.15em; margin: 1.4em 0 .4em; } p { margin: .3em 0; }
h1, p { overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2em .6em; text-align: right; border-bottom: 1px solid #8884; }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; }
.suspect { background: #d1495b22; }
code { display: block; padding: .3em .6em; background: #8882; overflow-wrap: anywhere; white-space: pre-wrap; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(250px, 1fr)); gap: 1em; }
.pictures { grid-template-columns: repeat(auto-fill, minmax(200px, 1fr)); margin-top: .6em; }
.matrix { overflow-x: auto; } .matrix table { width: auto; } .matrix td { text-align: center; }
.matrix th { min-width: 2.2em; overflow-wrap: normal; }
.matrix th[scope=col] span { writing-mode: vertical-rl; rotate: 180deg; max-height: 14em; text-align: left; }
figure { margin: 0; } figcaption { overflow-wrap: anywhere; } small { opacity: .7; }
svg { width: 100%; } svg text { font-size: 12px; fill: currentColor; }
.pictures rect { fill: none; stroke-width: 1.5px; vector-effect: non-scaling-stroke; }
</style>
)";

std::string CurvePlot(const Curve& curve, double shaded_from) {
  const auto [lowest, highest] =
      std::ranges::minmax(curve.points, {}, &std::pair<double, double>::second);
  const double low = lowest.second, high = highest.second,
               last = std::max(1.0, curve.points.back().first);
  constexpr double kAxis = 46;
  const auto across = [&](double step) { return std::lerp(kAxis, kPlotWidth - 2, step / last); };
  std::string points;
  for (const auto& [step, value] : curve.points)
    absl::StrAppendFormat(
        &points, "%.1f,%.1f ", across(step),
        std::lerp(kPlotHeight - 4, 4, high > low ? (value - low) / (high - low) : 0.5));
  const std::string shade =
      shaded_from < last
          ? absl::StrFormat(R"(<rect x="%.1f" width="%.1f" height="%g" fill="#8883"/>)",
                            across(shaded_from), kPlotWidth - across(shaded_from), kPlotHeight)
          : "";
  return Plot(
      curve.title,
      absl::StrCat(
          shade,
          R"svg(<polyline fill="none" stroke="var(--ink)" stroke-width="2" stroke-linecap="round" points=")svg",
          points, curve.points.size() == 1 ? points : "", R"("/>)",
          PlotLabel(0, 11, "start", absl::StrFormat("%.3g", high)),
          PlotLabel(0, kPlotHeight - 3, "start", absl::StrFormat("%.3g", low)),
          PlotLabel(kAxis, kPlotHeight + 14, "start", "0"),
          PlotLabel(kPlotWidth, kPlotHeight + 14, "end", absl::StrFormat("step %.0f", last))));
}

}  // namespace

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Page(const std::string& title, const std::string& body) {
  return absl::StrCat(kHead, "<title>", Escaped(title), "</title><h1>", Escaped(title), "</h1>\n",
                      body, "</html>\n");
}

std::string Heading(const std::string& text) { return "<h2>" + Escaped(text) + "</h2>\n"; }

std::string Paragraph(const std::string& text) { return "<p>" + Escaped(text) + "</p>\n"; }

std::string HtmlTable(const std::vector<std::vector<std::string>>& rows,
                      const std::vector<size_t>& marked) {
  std::string html = "<table>";
  for (size_t i = 0; i < rows.size(); ++i) {
    html += std::ranges::count(marked, i) > 0 ? R"(<tr class="suspect">)" : "<tr>";
    for (const std::string& cell : rows[i])
      absl::StrAppend(&html, i == 0 ? "<th>" : "<td>", Escaped(cell));
    html += "\n";
  }
  return html + "</table>\n";
}

std::string PlotLabel(double x, double y, const char* anchor, const std::string& text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y, anchor,
                         Escaped(text));
}

std::string Plot(const std::string& caption, const std::string& drawing) {
  return absl::StrFormat(
      R"(<figure><figcaption>%s</figcaption><svg role="img" viewBox="0 0 %g %g">%s<path d="M0 %gH%g" stroke="#888"/></svg></figure>)"
      "\n",
      Escaped(caption), kPlotWidth, kPlotHeight + 18, drawing, kPlotHeight, kPlotWidth);
}

std::string CurvePlots(const std::vector<Curve>& curves, double shaded_from) {
  std::string html = R"(<div class="plots">)";
  for (const Curve& curve : curves) html += CurvePlot(curve, shaded_from);
  return html + "</div>\n";
}

}  // namespace octavo
