#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "diagnostics/report.h"

namespace octavo {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
:root { color-scheme: light dark; --ink: #2f6fb7; --bad: #d1495b; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1080px; margin: 1.5em auto; padding: 0 1em; }
h1 { font-size: 1.5em; } h2 { font-size: 1.15em; margin: 1.4em 0 .4em; } p { margin: .3em 0; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2em .6em; text-align: right; border-bottom: 1px solid #8884; }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; }
.suspect { background: #d1495b22; }
code { display: block; padding: .3em .6em; background: #8882; overflow-wrap: anywhere; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(250px, 1fr)); gap: 1em; }
figure { margin: 0; } figcaption { overflow-wrap: anywhere; }
svg { width: 100%; } svg text { font-size: 12px; fill: currentColor; }
</style>
)";

// A plot's own area. Labels go under it.
constexpr double kWidth = 300, kHeight = 120;

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Label(double x, double y, const char* anchor, const std::string& text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y, anchor,
                         text);
}

std::string Figure(const std::string& caption, const std::string& drawing) {
  return absl::StrFormat(
      R"(<figure><figcaption>%s</figcaption><svg role="img" viewBox="0 0 %g %g">%s<path d="M0 %gH%g" stroke="#888"/></svg></figure>)"
      "\n",
      Escaped(caption), kWidth, kHeight + 18, drawing, kHeight, kWidth);
}

std::string CurveFigure(const Curve& curve) {
  const auto [lowest, highest] =
      std::ranges::minmax(curve.points, {}, &std::pair<double, double>::second);
  const double low = lowest.second, high = highest.second,
               last = std::max(1.0, curve.points.back().first);
  constexpr double kAxis = 46;
  std::string points;
  for (const auto& [step, value] : curve.points)
    absl::StrAppendFormat(
        &points, "%.1f,%.1f ", std::lerp(kAxis, kWidth - 2, step / last),
        std::lerp(kHeight - 4, 4, high > low ? (value - low) / (high - low) : 0.5));
  return Figure(
      curve.title,
      absl::StrCat(
          R"svg(<polyline fill="none" stroke="var(--ink)" stroke-width="2" stroke-linecap="round" points=")svg",
          points, curve.points.size() == 1 ? points : "", R"("/>)",
          Label(0, 11, "start", absl::StrFormat("%.3g", high)),
          Label(0, kHeight - 3, "start", absl::StrFormat("%.3g", low)),
          Label(kAxis, kHeight + 14, "start", "0"),
          Label(kWidth, kHeight + 14, "end", absl::StrFormat("step %.0f", last))));
}

std::string HistogramFigure(const std::string& name, const Spread& spread) {
  constexpr int kPerBar = 4;
  constexpr double kBinWidth = kWidth / Spread::kBins, kLeft = Spread::kMargin * kBinWidth;
  std::array<double, Spread::kBins / kPerBar> bars = {};
  for (int bin = 0; bin < Spread::kBins; ++bin) bars[bin / kPerBar] += spread.histogram[bin];
  const double tallest = std::log1p(std::max(1.0, std::ranges::max(bars)));
  std::string inside, outside;
  for (int bar = 0; bar < std::ssize(bars); ++bar) {
    const bool clipped =
        bar * kPerBar < Spread::kMargin || bar * kPerBar > Spread::kMargin + kQuantMax;
    if (bars[bar] > 0)
      absl::StrAppendFormat(clipped ? &outside : &inside, "M%.1f %gv-%.0f",
                            (bar + 0.5) * kPerBar * kBinWidth, kHeight,
                            kHeight * std::log1p(bars[bar]) / tallest);
  }
  return Figure(
      absl::StrFormat("%s, from %.3g to %.3g", name, spread.seen.low, spread.seen.high),
      absl::StrFormat(
          R"svg(<rect x="%g" width="%g" height="%g" fill="#8882"/><g stroke-width="%g"><path stroke="var(--ink)" d="%s"/><path stroke="var(--bad)" d="%s"/></g>)svg",
          kLeft, kWidth - 2 * kLeft, kHeight, kPerBar * kBinWidth, inside, outside) +
          Label(kLeft, kHeight + 14, "middle", absl::StrFormat("%.3g", spread.Range().low)) +
          Label(kWidth - kLeft, kHeight + 14, "middle",
                absl::StrFormat("%.3g", spread.Range().high)));
}

std::string Ranking(const Diagnosis& diagnosis) {
  const std::vector<std::vector<std::string>> rows = RankingRows(diagnosis);
  std::string html = "<table>";
  for (size_t i = 0; i < rows.size(); ++i) {
    html += i > 0 && !diagnosis.layers[i - 1].advice.empty() ? R"(<tr class="suspect">)" : "<tr>";
    for (const std::string& cell : rows[i])
      absl::StrAppend(&html, i == 0 ? "<th>" : "<td>", Escaped(cell));
    html += "\n";
  }
  return html + "</table>\n";
}

}  // namespace

std::string DiagnosisPage(const std::string& name, const Diagnosis& diagnosis,
                          const std::vector<Curve>& curves) {
  const std::string title = "Quantization of " + Escaped(name);
  std::string html = absl::StrCat(kHead, "<title>", title, "</title><h1>", title, "</h1>\n");
  for (const std::string& line : Verdict(diagnosis))
    absl::StrAppend(&html, "<p>", Escaped(line), "</p>\n");
  if (!diagnosis.remedies.empty())
    absl::StrAppend(
        &html,
        "<h2>Advice</h2><p>Run the job again with these flags, which were checked together.<code>",
        Escaped(AdviceFlags(diagnosis.remedies.back().advice)), "</code></p>\n");
  for (const std::string& line : RemedyLines(diagnosis))
    absl::StrAppend(&html, "<p>", Escaped(line), "</p>\n");
  if (!diagnosis.layers.empty() && !diagnosis.layers[0].advice.empty())
    html += "<h2>Suspects</h2><p>Each has the flags that would mend it alone.</p>\n";
  for (const LayerFinding& layer : diagnosis.layers) {
    if (!layer.advice.empty())
      absl::StrAppend(&html, "<p><b>", Escaped(layer.name), "</b>: ", Escaped(layer.cause),
                      "<code>", Escaped(AdviceFlags(layer.advice)), "</code></p>\n");
  }
  html += "<h2>With only one layer quantized, worst first</h2>\n" + Ranking(diagnosis);
  if (!curves.empty()) html += "<h2>Training</h2>\n";
  html += R"(<div class="plots">)";
  for (const Curve& curve : curves) html += CurveFigure(curve);
  html +=
      R"(</div><h2>Float values against their ranges</h2><p>Counts are on a logarithmic scale, without zeros. Red is clipped.</p><div class="plots">)";
  for (const LayerFinding& layer : diagnosis.layers) {
    if (layer.alone.spread) html += HistogramFigure(layer.name, *layer.alone.spread);
  }
  return html + "</div></html>\n";
}

}  // namespace octavo
