#include "diagnostics/pages/run_page.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "base/text.h"
#include "diagnostics/pages/usage.h"
#include "formats/scores.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string MetricText(const pb::Score::Metric& metric) {
  if (!std::isfinite(metric.value())) return "-";
  return IsShare(metric) ? absl::StrFormat("%.2f%%", 100 * metric.value())
                         : absl::StrFormat("%.4g", metric.value());
}

std::string FloatBesideInteger(const RunFacts& run) {
  const pb::FloatComparison& comparison = run.manifest.comparison();
  if (!comparison.has_loss()) return "";
  const pb::Score &exact = comparison.float_score(), &integer = comparison.integer_score();
  const auto loss_of = [](const pb::Score& score) {
    return score.has_loss() ? absl::StrFormat("%.4f", score.loss()) : "-";
  };
  Rows rows = {{"", "float32", run.widths}};
  for (int i = 0; i < integer.metrics_size(); ++i)
    rows.push_back({integer.metrics(i).name(),
                    i < exact.metrics_size() ? MetricText(exact.metrics(i)) : "-",
                    MetricText(integer.metrics(i))});
  rows.push_back({"loss", loss_of(exact), loss_of(integer)});
  rows.push_back({"size", ByteSize(run.float_bytes),
                  run.exported_bytes > 0 ? ByteSize(run.exported_bytes) : "-"});
  return Heading("Float beside " + run.widths) + Paragraph(ComparisonText(comparison)) +
         HtmlTable(rows);
}

std::string Training(const RunFacts& run) {
  Rows rows = {{"stage", "steps", "validation"}};
  double step = 0, quantized_from = HUGE_VAL;
  for (const pb::StageResult& stage : run.manifest.progress().finished()) {
    rows.push_back({absl::StrCat(rows.size() - 1, " ", ModeName(stage.mode())),
                    WithCommas(stage.steps()),
                    stage.has_validation() ? ScoreText(stage.validation()) : "-"});
    quantized_from = ModeOf(stage.mode()).quantized() ? std::min(quantized_from, step) : HUGE_VAL;
    step += static_cast<double>(stage.steps());
  }
  const std::string stages = Heading("Training") + HtmlTable(rows);
  if (step == 0) return stages;
  return stages +
         Paragraph(quantized_from < step ? "The shaded steps train the integer model." : "") +
         CurvePlots(run.curves, quantized_from);
}

// A cell's colour shows its share of its row.
std::string ConfusionMatrix(const pb::Score& score) {
  const int classes = score.per_class_size();
  std::string html = R"(<div class="matrix"><table><tr><th>)";
  for (const pb::Score::OfClass& one : score.per_class())
    absl::StrAppend(&html, R"(<th scope="col"><span>)", Escaped(one.name()), "</span>");
  for (int row = 0; row < classes; ++row) {
    absl::StrAppend(&html, "\n", R"(<tr><th scope="row">)", Escaped(score.per_class(row).name()));
    for (int column = 0; column < classes; ++column) {
      const int64_t count = score.confusion(row * classes + column);
      html += count == 0
                  ? "<td>"
                  : absl::StrFormat(
                        R"(<td style="background:#%s%02x">%s)", row == column ? "2f6fb7" : "d1495b",
                        24 + 150 * count / score.per_class(row).samples(), WithCommas(count));
    }
  }
  return Paragraph("A row is a true class, and a column is the model's answer.") + html +
         "</table></div>\n";
}

// For more classes than a matrix can show.
std::string CommonestConfusions(const pb::Score& score) {
  constexpr size_t kMostRows = 20;
  const int classes = score.per_class_size();
  std::vector<int> cells;
  for (int cell = 0; cell < score.confusion_size(); ++cell) {
    if (score.confusion(cell) > 0 && cell / classes != cell % classes) cells.push_back(cell);
  }
  std::ranges::stable_sort(cells, {}, [&](int cell) { return -score.confusion(cell); });
  cells.resize(std::min(cells.size(), kMostRows));
  Rows rows = {{"true class", "answer", "samples"}};
  for (const int cell : cells)
    rows.push_back({score.per_class(cell / classes).name(), score.per_class(cell % classes).name(),
                    WithCommas(score.confusion(cell))});
  return Paragraph("There are too many classes for a grid. These are confused most often.") +
         HtmlTable(rows);
}

std::string Classes(const pb::Score& score) {
  constexpr int kMostShown = 40;
  if (score.per_class().empty()) return "";
  std::vector<pb::Score::OfClass> classes(score.per_class().begin(), score.per_class().end());
  std::ranges::stable_sort(classes, {}, Strength);
  classes.resize(std::min<size_t>(classes.size(), kMostShown));
  Rows rows = {{"class", "samples"}};
  for (const pb::Score::Metric& metric : classes[0].metrics()) rows[0].push_back(metric.name());
  for (const pb::Score::OfClass& one : classes) {
    rows.push_back({one.name(), WithCommas(one.samples())});
    for (const pb::Score::Metric& metric : one.metrics())
      rows.back().push_back(one.samples() > 0 ? MetricText(metric) : "-");
  }
  const std::string by_class = Heading("Classes, weakest first") + HtmlTable(rows);
  if (score.confusion().empty()) return by_class;
  return Heading("Confusion matrix") +
         (score.per_class_size() <= kMostShown ? ConfusionMatrix : CommonestConfusions)(score) +
         by_class;
}

std::string Outlines(const std::vector<Box>& boxes, const char* colour) {
  std::string svg;
  for (const Box& box : boxes)
    absl::StrAppendFormat(
        &svg, R"svg(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" stroke="var(--%s)"/>)svg",
        box.left, box.top, box.width, box.height, colour);
  return svg;
}

std::string MistakePicture(const Mistake& mistake) {
  return absl::StrFormat(
      R"(<figure><svg role="img" viewBox="0 0 %1$d %2$d"><image width="%1$d" height="%2$d" preserveAspectRatio="none" href="data:image/png;base64,%3$s"/>%4$s</svg>)"
      "<figcaption>%5$sAnswer: %6$s<br><small>%7$s</small></figcaption></figure>\n",
      mistake.size.width, mistake.size.height, absl::Base64Escape(mistake.png),
      Outlines(mistake.true_boxes, "good") + Outlines(mistake.found_boxes, "bad"),
      mistake.truth.empty() ? "" : "Label: " + Escaped(mistake.truth) + "<br>",
      Escaped(mistake.answer.empty() ? "-" : mistake.answer), Escaped(mistake.name));
}

std::string WorstMistakes(const std::vector<Mistake>& mistakes) {
  if (mistakes.empty()) return "";
  std::string html = Heading("The worst mistakes") +
                     Paragraph(
                         "These validation samples have the greatest losses. Wrong labels "
                         "are often among them.");
  if (mistakes[0].png.empty()) {
    Rows rows = {{"sample", "label", "answer"}};
    for (const Mistake& one : mistakes) rows.push_back({one.name, one.truth, one.answer});
    return html + HtmlTable(rows);
  }
  html += R"(<div class="plots pictures">)";
  for (const Mistake& one : mistakes) html += MistakePicture(one);
  return html + "</div>\n";
}

std::string RunningTheExport(const RunFacts& run) {
  const pb::Preprocessing& learned = run.manifest.preprocessing();
  std::string html = Heading("Running the export");
  for (const UsageStep& step : UsageOf(run.description, learned.pixels() && !learned.wide_pixels()))
    absl::StrAppend(&html, Paragraph(step.purpose), R"(<code class=")", step.language, R"(">)",
                    Escaped(step.lines), "</code>\n");
  return html;
}

}  // namespace

std::string RunPage(const RunFacts& run) {
  const pb::JobSpec& job = run.manifest.job();
  std::string html =
      Paragraph(run.manifest.quantized()
                    ? absl::StrFormat("This run has made an %s model for the target %s.",
                                      run.widths, job.target())
                    : "This run has made a float model. To export it, add a ptq or qat stage.");
  if (!run.problem.empty()) html += R"(<p class="suspect">)" + Escaped(run.problem) + "</p>\n";
  if (run.review)
    html += Paragraph(absl::StrFormat("On %s it has %s.",
                                      Counted(run.review->score.samples(), "validation sample"),
                                      ScoreText(run.review->score)));
  html += FloatBesideInteger(run) + Training(run);
  if (run.review) html += Classes(run.review->score) + WorstMistakes(run.review->mistakes);
  if (!run.description.is_null()) html += RunningTheExport(run);
  return Page(job.name(), html);
}

}  // namespace octavo
