#include "models/box_coding.h"

#include "models/anchors.h"

namespace octavo {

absl::Status CheckCodedDetector(const ModelGraph& model, const pb::BoxCoding& coding,
                                int64_t classes) {
  const Values& outputs = model.outputs();
  const size_t per_level = OutputsPerLevel(model);
  const int64_t anchors = AnchorsPerPlace(coding);
  bool fits = anchors > 0 && coding.functions_size() == 4 &&
              outputs.size() == per_level * coding.levels_size();
  for (size_t i = 0; fits && i < outputs.size(); ++i) {
    const pb::BoxCoding::Level& level = coding.levels(static_cast<int>(i / per_level));
    const size_t kind = i % per_level;
    const int64_t each = kind == 0               ? int64_t{4} * coding.bins()
                         : kind + 1 == per_level ? classes
                                                 : 1;
    const TensorType type = model.type(outputs[i]);
    fits = model.IsImage(outputs[i]) && type.columns() == anchors * each &&
           type.rows() == model.type(outputs[i - kind]).rows() &&
           level.shifts_size() == 4 * anchors && level.gains_size() == 4 * anchors;
  }
  if (fits) return absl::OkStatus();
  return BadInput(
      "model does not have the outputs that its decoding needs for %d classes. Use the detector "
      "whole, with its own classes.",
      classes);
}

bool IsThatOfCells(const pb::BoxCoding& coding, const ModelGraph& model) {
  using Coding = pb::BoxCoding;
  if (!HasCells(model) || coding.corners() ||
      !std::ranges::equal(coding.functions(),
                          std::array{Coding::IDENTITY, Coding::IDENTITY, Coding::EXP, Coding::EXP}))
    return false;
  return std::ranges::equal(
      coding.levels(), AnchorLevels(model, {}),
      [](const Coding::Level& coded, const AnchorLevel& own) {
        const double across = own.column_stride, down = own.row_stride;
        return coded.column_stride() == across && coded.row_stride() == down &&
               std::ranges::equal(coded.gains(), std::array{across, down, across, down}) &&
               std::ranges::count(coded.shifts(), 0) == 4;
      });
}

CodingAttrs AttributesOf(const pb::BoxCoding& coding) {
  return {{coding.functions().begin(), coding.functions().end()}, coding.bins(), coding.corners()};
}

std::vector<CodedAnchor> CodedAnchors(const pb::BoxCoding& coding, const Graph& graph,
                                      const Values& outputs) {
  std::vector<CodedAnchor> anchors;
  for (size_t first = 0; const pb::BoxCoding::Level& level : coding.levels()) {
    const Shape grid = graph.shape(outputs[first]);
    first += outputs.size() / coding.levels_size();
    for (int64_t cell = 0; cell < grid[1] * grid[2]; ++cell) {
      const auto [row, column] = std::div(cell, grid[2]);
      const double place[] = {static_cast<double>(column) * level.column_stride(),
                              static_cast<double>(row) * level.row_stride()};
      for (int i = 0; i < level.shifts_size(); ++i) {
        if (i % 4 == 0) anchors.emplace_back();
        const bool is_place = coding.corners() || i % 4 < 2;
        anchors.back().shifts[i % 4] = level.shifts(i) + (is_place ? place[i % 2] : 0);
        anchors.back().gains[i % 4] = level.gains(i);
      }
    }
  }
  return anchors;
}

}  // namespace octavo
