#include "diagnostics/pages/diagnosis_page.h"

#include <algorithm>

#include "diagnostics/report.h"

namespace octavo {
namespace {

std::string HistogramPlot(const std::string& name, const Spread& spread) {
  constexpr int kPerBar = 4;
  constexpr double kBinWidth = kPlotWidth / Spread::kBins, kLeft = Spread::kMargin * kBinWidth;
  std::array<double, Spread::kBins / kPerBar> bars = {};
  for (int bin = 0; bin < Spread::kBins; ++bin) bars[bin / kPerBar] += spread.histogram[bin];
  const double tallest = std::log1p(std::max(1.0, std::ranges::max(bars)));
  std::string inside, outside;
  for (int bar = 0; bar < std::ssize(bars); ++bar) {
    const bool clipped =
        bar * kPerBar < Spread::kMargin || bar * kPerBar > Spread::kMargin + kQuantMax;
    if (bars[bar] > 0)
      absl::StrAppendFormat(clipped ? &outside : &inside, "M%.1f %gv-%.0f",
                            (bar + 0.5) * kPerBar * kBinWidth, kPlotHeight,
                            kPlotHeight * std::log1p(bars[bar]) / tallest);
  }
  return Plot(
      absl::StrFormat("%s, from %.3g to %.3g", name, spread.seen.low, spread.seen.high),
      absl::StrFormat(
          R"svg(<rect x="%g" width="%g" height="%g" fill="#8882"/><g stroke-width="%g"><path stroke="var(--ink)" d="%s"/><path stroke="var(--bad)" d="%s"/></g>)svg",
          kLeft, kPlotWidth - 2 * kLeft, kPlotHeight, kPerBar * kBinWidth, inside, outside) +
          PlotLabel(kLeft, kPlotHeight + 14, "middle",
                    absl::StrFormat("%.3g", spread.Range().low)) +
          PlotLabel(kPlotWidth - kLeft, kPlotHeight + 14, "middle",
                    absl::StrFormat("%.3g", spread.Range().high)));
}

std::string Ranking(const Diagnosis& diagnosis) {
  std::vector<size_t> suspects;
  for (size_t i = 0; i < diagnosis.layers.size(); ++i) {
    if (!diagnosis.layers[i].advice.empty()) suspects.push_back(i + 1);
  }
  return HtmlTable(RankingRows(diagnosis), suspects);
}

}  // namespace

std::string DiagnosisPage(const std::string& name, const Diagnosis& diagnosis,
                          const std::vector<Curve>& curves) {
  std::string html;
  for (const std::string& line : Verdict(diagnosis)) html += Paragraph(line);
  if (!diagnosis.remedies.empty())
    absl::StrAppend(&html, Heading("Advice"),
                    "<p>Run the job again with these flags, which were checked together.<code>",
                    Escaped(AdviceFlags(diagnosis.remedies.back().advice)), "</code></p>\n");
  for (const std::string& line : RemedyLines(diagnosis)) html += Paragraph(line);
  if (!diagnosis.layers.empty() && !diagnosis.layers[0].advice.empty())
    html += Heading("Suspects") + Paragraph("Each has the flags that would fix it alone.");
  for (const LayerFinding& layer : diagnosis.layers) {
    if (!layer.advice.empty())
      absl::StrAppend(&html, "<p><b>", Escaped(layer.name), "</b>: ", Escaped(layer.cause),
                      "<code>", Escaped(AdviceFlags(layer.advice)), "</code></p>\n");
  }
  html += Heading("With only one layer quantized, worst first") + Ranking(diagnosis);
  if (!curves.empty()) html += Heading("Training") + CurvePlots(curves);
  absl::StrAppend(&html, Heading("Float values against their ranges"),
                  Paragraph("Counts are on a logarithmic scale, without zeros. Red is clipped."),
                  R"(<div class="plots">)");
  for (const LayerFinding& layer : diagnosis.layers) {
    if (layer.alone.spread) html += HistogramPlot(layer.name, *layer.alone.spread);
  }
  return Page("Quantization of " + name, html + "</div>");
}

}  // namespace octavo
