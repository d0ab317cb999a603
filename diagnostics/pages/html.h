// The parts that the pages share. A page needs no other file, and runs no script.
#pragma once

#include <cmath>
#include <string>
#include <vector>

namespace octavo {

// A plot's own area. Labels go under it.
inline constexpr double kPlotWidth = 300, kPlotHeight = 120;

// For an element's text or an attribute's value.
std::string Escaped(const std::string& text);

// These take plain text, but for `body` and `drawing`.
std::string Page(const std::string& title, const std::string& body);
std::string Heading(const std::string& text);
std::string Paragraph(const std::string& text);
// The first row is the heading. `marked` lists rows to stand out.
std::string HtmlTable(const std::vector<std::vector<std::string>>& rows,
                      const std::vector<size_t>& marked = {});
std::string PlotLabel(double x, double y, const char* anchor, const std::string& text);
std::string Plot(const std::string& caption, const std::string& drawing);

// One figure over the steps of a run.
struct Curve {
  std::string title;
  std::vector<std::pair<double, double>> points;
};

// The steps from `shaded_from` on are shaded.
std::string CurvePlots(const std::vector<Curve>& curves, double shaded_from = HUGE_VAL);

}  // namespace octavo
