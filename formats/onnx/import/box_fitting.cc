#include "formats/onnx/import/box_fitting.h"

#include "base/box_coding.h"
#include "base/random.h"

namespace octavo {
namespace {

using Numbers = std::array<double, 4>;

// A channel of a head.
struct RawChannel {
  size_t head;
  int64_t channel;
};

// Values of the heads, and the row of answers for each anchor.
struct Trial {
  std::vector<Constant> heads;
  std::vector<std::vector<double>> rows;
};

// The rows of one anchor of a level, by cell, and what they are found to be made of.
struct AnchorRows {
  std::vector<size_t> rows;
  std::vector<RawChannel> scores;  // Any objectness comes first.
  bool is_multiplied = false;      // Whether the file has multiplied the classes by that.
  std::array<RawChannel, 4> box = {};
  CodedAnchor coded = {};
};

struct GridLevel {
  int64_t cells() const { return rows * columns; }

  int64_t rows, columns;
  std::vector<RawChannel> channels;
  std::vector<AnchorRows> anchors;
  std::array<double, 2> strides = {};  // Across and down.
};

// What the first four answers of a row are.
enum class BoxFormat { kCentreAndSize, kCorners, kCornerAndSize };

Box BoxIn(const std::vector<double>& row, BoxFormat format) {
  if (format == BoxFormat::kCornerAndSize) return {row[0], row[1], row[2], row[3]};
  return BoxOfNumbers({row[0], row[1], row[2], row[3]}, format == BoxFormat::kCorners);
}

Numbers NumbersOf(const Box& box, bool corners) {
  if (corners) return {box.left, box.top, box.left + box.width, box.top + box.height};
  return {box.left + box.width / 2, box.top + box.height / 2, box.width, box.height};
}

// Takes off the error of float32 from a number that is meant to be round.
double Snapped(double number) {
  const double round = std::round(number * 16) / 16;
  return std::abs(number - round) < 2e-3 ? round : number;
}

class DetectorFitter {
 public:
  DetectorFitter(Decoding& decoding, const DetectorClues& clues)
      : decoding_(decoding), clues_(clues) {}

  std::optional<FittedDetector> Fit() {
    if (!FindLevels() || !RunTrials()) return std::nullopt;
    if (std::optional<FittedDetector> fitted = FitAnswers()) return fitted;
    // Only a decoding tells cells apart whose values are all alike.
    const std::set different(uniform_.rows.begin(), uniform_.rows.end());
    return 2 * different.size() > uniform_.rows.size() && levels_[0].cells() > 2
               ? std::optional(FittedDetector())
               : std::nullopt;
  }

 private:
  std::optional<FittedDetector> FitAnswers() {
    if (!GroupRows()) return std::nullopt;
    for (GridLevel& level : levels_) {
      for (AnchorRows& anchor : level.anchors) {
        if (!FitScores(level, anchor)) return std::nullopt;
      }
    }
    for (const BoxFormat format :
         {BoxFormat::kCentreAndSize, BoxFormat::kCorners, BoxFormat::kCornerAndSize}) {
      for (const bool corners : {false, true}) {
        if (FitBoxes(format, corners)) return Result();
      }
    }
    return std::nullopt;
  }

  bool FindLevels() {
    constexpr int64_t kMostValues = 1 << 25, kMostChannels = 1 << 13;
    int64_t values = 0;
    for (size_t head = 0; head < clues_.heads.size(); ++head) {
      const Shape& shape = clues_.heads[head];
      if ((values += Elements(shape)) > kMostValues) return false;
      GridLevel* level = LevelOf(shape[2] * shape[3]);
      if (level == nullptr) level = &levels_.emplace_back(GridLevel{shape[2], shape[3]});
      if (std::ssize(level->channels) + shape[1] > kMostChannels) return false;
      for (int64_t channel = 0; channel < shape[1]; ++channel)
        level->channels.push_back({head, channel});
    }
    std::ranges::sort(levels_, std::greater(), &GridLevel::cells);
    return levels_[0].channels.size() > 4;
  }

  GridLevel* LevelOf(int64_t cells) {
    const auto level = std::ranges::find(levels_, cells, &GridLevel::cells);
    return level == levels_.end() ? nullptr : &*level;
  }

  // The first trial is the same in all cells. The others are enough to test the smallest level.
  bool RunTrials() {
    constexpr int64_t kFewestPoints = 16;
    for (int64_t i = 0; i <= CeilDivide(kFewestPoints, levels_.back().cells()); ++i) {
      Trial& trial = i == 0 ? uniform_ : trials_.emplace_back();
      for (const Shape& shape : clues_.heads) {
        const Random random = Random(i, RandomUse::kProbe).Fork(trial.heads.size());
        std::vector<double>& values = trial.heads.emplace_back(Constant{shape}).values;
        for (int64_t at = 0; at < Elements(shape); ++at)
          values.push_back(4 * random.Uniform(i == 0 ? at / (shape[2] * shape[3]) : at) - 2);
      }
      absl::StatusOr<std::vector<Constant>> outputs = decoding_.Run(trial.heads);
      const auto are_finite = [](const std::vector<double>& row) {
        return std::ranges::all_of(row, [](double value) { return std::isfinite(value); });
      };
      if (!outputs.ok() || !ReadRows(*outputs, trial) ||
          !std::ranges::all_of(trial.rows, are_finite))
        return false;
    }
    return true;
  }

  // Each output is [N, anchors, values] or [N, values, anchors]. They are joined, the boxes first.
  // Those of more axes are passed over, since YOLOv5 may give its raw maps too.
  bool ReadRows(const std::vector<Constant>& outputs, Trial& trial) const {
    int64_t cells = 0;
    for (const GridLevel& level : levels_) cells += level.cells();
    bool has_boxes = false;
    for (const auto& [shape, values, whole] : outputs) {
      if (shape.size() > 3) continue;
      if (shape.size() < 3 || values.empty()) return false;
      const bool by_rows = shape[1] % cells == 0 && (shape[2] % cells != 0 || shape[1] > shape[2]);
      const int64_t count = shape[by_rows ? 1 : 2], width = shape[by_rows ? 2 : 1];
      if (count % cells != 0 || (!trial.rows.empty() && std::ssize(trial.rows) != count))
        return false;
      const bool comes_first = width == 4 && !std::exchange(has_boxes, true);
      trial.rows.resize(count);
      for (int64_t r = 0; r < count; ++r) {
        std::vector<double>& row = trial.rows[r];
        for (int64_t c = 0; c < width; ++c)
          row.insert(comes_first ? row.begin() + c : row.end(),
                     values[by_rows ? r * width + c : c * count + r]);
      }
    }
    return !trial.rows.empty() && trial.rows[0].size() > 4;
  }

  // Where all cells are alike, the rows of an anchor are those with the same scores.
  bool GroupRows() {
    std::map<double, std::vector<size_t>> by_score;
    for (size_t r = 0; r < uniform_.rows.size(); ++r) {
      by_score[uniform_.rows[r].back()].push_back(r);
    }
    for (const auto& [score, rows] : by_score) {
      GridLevel* level = LevelOf(std::ssize(rows));
      if (level == nullptr) return false;
      level->anchors.push_back({rows});
    }
    for (GridLevel& level : levels_) std::ranges::sort(level.anchors, {}, &AnchorRows::rows);
    return std::ranges::all_of(levels_, [&](const GridLevel& level) {
      return level.anchors.size() == levels_[0].anchors.size();
    });
  }

  // A point is a cell in one of the trials.
  int64_t PointsOf(const GridLevel& level) const { return level.cells() * std::ssize(trials_); }
  double RawAt(const GridLevel& level, RawChannel raw, int64_t point) const {
    return trials_[point / level.cells()]
        .heads[raw.head]
        .values[raw.channel * level.cells() + point % level.cells()];
  }
  const std::vector<double>& RowAt(const AnchorRows& anchor, int64_t point) const {
    return trials_[point / anchor.rows.size()].rows[anchor.rows[point % anchor.rows.size()]];
  }
  bool HoldsEverywhere(const GridLevel& level, const std::function<bool(int64_t)>& holds) const {
    for (int64_t point = 0; point < PointsOf(level); ++point) {
      if (!holds(point)) return false;
    }
    return true;
  }

  // Each score is a raw value or its sigmoid, which may be times the sigmoid of `objectness`.
  std::vector<RawChannel> ScoresUnder(const GridLevel& level, const AnchorRows& anchor,
                                      const RawChannel* objectness) const {
    std::vector<RawChannel> scores;
    if (objectness != nullptr) scores.push_back(*objectness);
    for (size_t column = 4; column < uniform_.rows[0].size(); ++column) {
      const auto source = std::ranges::find_if(level.channels, [&](RawChannel raw) {
        return HoldsEverywhere(level, [&](int64_t point) {
          const double logit = RawAt(level, raw, point), given = RowAt(anchor, point)[column],
                       factor =
                           objectness != nullptr ? SigmoidOf(RawAt(level, *objectness, point)) : 1;
          return given == logit || std::abs(given - factor * SigmoidOf(logit)) < 1e-5;
        });
      });
      if (source == level.channels.end()) return {};
      scores.push_back(*source);
    }
    return scores;
  }

  bool FitScores(const GridLevel& level, AnchorRows& anchor) const {
    anchor.scores = ScoresUnder(level, anchor, nullptr);
    anchor.is_multiplied = anchor.scores.empty();
    for (size_t i = 0; anchor.scores.empty() && i < level.channels.size(); ++i)
      anchor.scores = ScoresUnder(level, anchor, &level.channels[i]);
    return !anchor.scores.empty() && anchor.scores.size() == levels_[0].anchors[0].scores.size();
  }

  bool FitBoxes(BoxFormat format, bool corners) {
    format_ = format;
    coding_.Clear();
    coding_.set_corners(corners);
    coding_.set_bins(static_cast<int32_t>(decoding_.bins()));
    // The boxes may be shares of the input.
    units_ = {1, 1};
    const double across = StrideOf(levels_[0], 0) * static_cast<double>(levels_[0].columns);
    if (across > 0.5 && across < 1.5)
      units_ = {static_cast<double>(clues_.input_width), static_cast<double>(clues_.input_height)};
    for (GridLevel& level : levels_) {
      level.strides = {Snapped(StrideOf(level, 0)), Snapped(StrideOf(level, 1))};
      for (AnchorRows& anchor : level.anchors) {
        for (int number = 0; number < 4; ++number) {
          if (!FitNumber(level, anchor, number)) return false;
        }
      }
    }
    return true;
  }

  double NumberIn(const std::vector<double>& row, int number) const {
    return NumbersOf(BoxIn(row, format_), coding_.corners())[number] * units_[number % 2];
  }

  double StrideOf(const GridLevel& level, int axis) const {
    const std::vector<size_t>& rows = level.anchors[0].rows;
    const int64_t steps = (axis == 0 ? level.columns : level.rows) - 1;
    return (NumberIn(uniform_.rows[rows.back()], axis) - NumberIn(uniform_.rows[rows[0]], axis)) /
           static_cast<double>(std::max<int64_t>(steps, 1));
  }

  // The first anchor chooses the function, and the others must have the same.
  bool FitNumber(const GridLevel& level, AnchorRows& anchor, int number) {
    for (int function = 0; function <= pb::BoxCoding::Function_MAX; ++function) {
      if ((number < coding_.functions_size() && function != coding_.functions(number)) ||
          (function == pb::BoxCoding::EXPECTED_BIN) != (coding_.bins() > 1))
        continue;
      for (const RawChannel raw : level.channels) {
        if (raw.channel + coding_.bins() > clues_.heads[raw.head][1] ||
            !FitLine(level, anchor, number, static_cast<BoxFunction>(function), raw))
          continue;
        if (number == coding_.functions_size())
          coding_.add_functions(static_cast<pb::BoxCoding::Function>(function));
        return true;
      }
    }
    return false;
  }

  // Whether the number is a shift plus a gain times that function. The line is drawn through two
  // points that are far apart, and must pass through all.
  bool FitLine(const GridLevel& level, AnchorRows& anchor, int number, BoxFunction function,
               RawChannel first) const {
    std::vector<float> bins(coding_.bins());
    const auto pair_at = [&](int64_t point) {
      for (int i = 0; i < coding_.bins(); ++i)
        bins[i] = static_cast<float>(RawAt(level, {first.head, first.channel + i}, point));
      const auto [row, column] = std::div(point % level.cells(), level.columns);
      const int64_t steps = number >= 2 && !coding_.corners() ? 0 : number % 2 == 0 ? column : row;
      return std::pair(ValueOf(function, bins),
                       NumberIn(RowAt(anchor, point), number) -
                           static_cast<double>(steps) * level.strides[number % 2]);
    };
    std::array<std::pair<double, double>, 16> some;
    for (int point = 0; auto& pair : some) pair = pair_at(point++);
    const auto [low, high] = std::ranges::minmax(some);
    const double slope = (high.second - low.second) / (high.first - low.first),
                 gain = Snapped(slope), shift = Snapped(low.second - gain * low.first);
    anchor.box[number] = first;
    anchor.coded.gains[number] = gain;
    anchor.coded.shifts[number] = shift;
    return gain != 0 && HoldsEverywhere(level, [&](int64_t point) {
             const auto [x, y] = pair_at(point);
             return std::abs(shift + gain * x - y) < 0.005 * (1 + std::abs(gain));
           });
  }

  // YOLOX has a convolution for it, YOLOv5 has one for everything, and YOLOv8 has no objectness.
  bool HasObjectness() const {
    const AnchorRows& anchor = levels_[0].anchors[0];
    const int64_t scores = std::ssize(anchor.scores);
    if (anchor.is_multiplied || scores == 1) return anchor.is_multiplied;
    if (anchor.scores[0].head != anchor.scores[1].head) return true;
    // Data may lack a class, so it is asked only about the one kind that is made both ways.
    const bool is_fused = anchor.scores[0].head == anchor.box[0].head && coding_.bins() == 1,
               asks_data = is_fused && levels_[0].anchors.size() == 1,
               with = clues_.has_classes(scores - 1, asks_data),
               without = clues_.has_classes(scores, asks_data);
    return with != without ? with : is_fused;
  }

  bool IsUndecodedYolox(bool has_objectness) const {
    const CodedAnchor& first = levels_[0].anchors[0].coded;
    return has_objectness && levels_[0].anchors.size() == 1 && !coding_.corners() &&
           std::ranges::count(coding_.functions(), pb::BoxCoding::IDENTITY) == 4 &&
           first.gains == Numbers{1, 1, 1, 1} && first.shifts == Numbers{};
  }

  std::optional<FittedDetector> Result() const {
    const bool has_objectness = HasObjectness();
    FittedDetector fitted = {.coding = coding_};
    bool is_one_head_each = true;
    const auto add = [&](HeadChannels& part, RawChannel raw) {
      is_one_head_each &= part.channels.empty() || part.head == raw.head;
      part.head = raw.head;
      part.channels.push_back(raw.channel);
    };
    for (const GridLevel& level : levels_) {
      std::vector<HeadChannels>& parts = fitted.levels.emplace_back(has_objectness ? 3 : 2);
      pb::BoxCoding::Level& coded = *fitted.coding->add_levels();
      coded.set_column_stride(level.strides[0]);
      coded.set_row_stride(level.strides[1]);
      for (const AnchorRows& anchor : level.anchors) {
        for (const RawChannel first : anchor.box) {
          for (int bin = 0; bin < coding_.bins(); ++bin)
            add(parts[0], {first.head, first.channel + bin});
        }
        for (size_t i = 0; i < anchor.scores.size(); ++i)
          add(i == 0 ? parts[1] : parts.back(), anchor.scores[i]);
        coded.mutable_shifts()->Add(anchor.coded.shifts.begin(), anchor.coded.shifts.end());
        coded.mutable_gains()->Add(anchor.coded.gains.begin(), anchor.coded.gains.end());
      }
    }
    const bool has_places = levels_[0].strides != std::array<double, 2>{};
    if (!is_one_head_each || (!has_places && !IsUndecodedYolox(has_objectness)))
      return std::nullopt;
    if (!has_places) fitted.coding.reset();
    return fitted;
  }

  Decoding& decoding_;
  const DetectorClues& clues_;
  std::vector<GridLevel> levels_;  // The finest first.
  Trial uniform_;
  std::vector<Trial> trials_;
  // What is being tried.
  BoxFormat format_ = BoxFormat::kCentreAndSize;
  std::array<double, 2> units_ = {1, 1};  // The pixels in a unit of the answers, across and down.
  pb::BoxCoding coding_;                  // Without its levels.
};

}  // namespace

std::optional<FittedDetector> FitDetector(Decoding& decoding, const DetectorClues& clues) {
  return DetectorFitter(decoding, clues).Fit();
}

}  // namespace octavo
