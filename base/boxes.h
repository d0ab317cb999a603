// Boxes around objects, as labels and as answers.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace octavo {

// A box is told by four offsets from its anchor: of its centre across and down, in the anchor's
// width and height, and the logarithms of the ratios of their widths and heights. Each is
// multiplied by its scale.
inline constexpr double kOffsetScales[] = {10, 10, 5, 5};
inline constexpr double kMostLogRatio = 4;
// Without anchors, the offsets count in strides from the corner of a cell, and have no scales.
inline constexpr double kCellScales[] = {1, 1, 1, 1};

// In pixels. The first pixel spans 0 to 1.
struct Box {
  double area() const { return std::max(width, 0.0) * std::max(height, 0.0); }

  double left, top, width, height;
};

// It has no area if they do not meet.
inline Box Intersection(const Box& a, const Box& b) {
  const double left = std::max(a.left, b.left), top = std::max(a.top, b.top);
  return {left, top, std::max(std::min(a.left + a.width, b.left + b.width) - left, 0.0),
          std::max(std::min(a.top + a.height, b.top + b.height) - top, 0.0)};
}

// Intersection over union.
inline double Iou(const Box& a, const Box& b) {
  const double shared = Intersection(a, b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// The share of `a` that lies in `b`.
inline double ShareInside(const Box& a, const Box& b) {
  const double shared = Intersection(a, b).area();
  return shared > 0 ? shared / a.area() : 0;
}

// The four offsets that tell `box` from `anchor`, under those scales.
inline void Encode(const Box& box, const Box& anchor, const double* scales, float* offsets) {
  const double plain[] = {(box.left - anchor.left + (box.width - anchor.width) / 2) / anchor.width,
                          (box.top - anchor.top + (box.height - anchor.height) / 2) / anchor.height,
                          std::log(box.width / anchor.width), std::log(box.height / anchor.height)};
  for (int i = 0; i < 4; ++i) offsets[i] = static_cast<float>(plain[i] * scales[i]);
}

inline Box Decode(const float* offsets, const Box& anchor, const double* scales) {
  const auto plain = [&](int i) { return offsets[i] / scales[i]; };
  const double width = anchor.width * std::exp(std::min(plain(2), kMostLogRatio)),
               height = anchor.height * std::exp(std::min(plain(3), kMostLogRatio));
  return {anchor.left + (0.5 + plain(0)) * anchor.width - width / 2,
          anchor.top + (0.5 + plain(1)) * anchor.height - height / 2, width, height};
}

// The anchors of one level.
struct AnchorLevel {
  int64_t rows, columns;
  double row_stride, column_stride;           // In the input's pixels.
  std::vector<std::array<double, 2>> shapes;  // The width and height of each anchor of a place.
  double centre = 0.5;  // Of those anchors, in strides from the corner of their place.
};

// By level, row, column and shape, like the values of a detector's outputs.
inline std::vector<Box> AllAnchors(const std::vector<AnchorLevel>& levels) {
  std::vector<Box> anchors;
  for (const AnchorLevel& level : levels) {
    for (int row = 0; row < level.rows; ++row) {
      for (int column = 0; column < level.columns; ++column) {
        for (const auto& [width, height] : level.shapes)
          anchors.push_back({(column + level.centre) * level.column_stride - width / 2,
                             (row + level.centre) * level.row_stride - height / 2, width, height});
      }
    }
  }
  return anchors;
}

// Where a sample lies in its image.
struct Frame {
  // A place p of the sample is the place `origin + step * p` of the image.
  struct Axis {
    double origin, step;
  };

  Box ToImage(const Box& box) const { return Mapped(box, x, y); }
  Box ToSample(const Box& box) const {
    return Mapped(box, {-x.origin / x.step, 1 / x.step}, {-y.origin / y.step, 1 / y.step});
  }

  Box image, sample;  // Each in its own pixels.
  Axis x, y;

 private:
  static Box Mapped(const Box& box, Axis x, Axis y) {
    const double width = x.step * box.width, height = y.step * box.height;
    return {x.origin + x.step * box.left + std::min(width, 0.0),
            y.origin + y.step * box.top + std::min(height, 0.0), std::abs(width), std::abs(height)};
  }
};

// An object in its image's pixels, as the data has it.
struct Annotation {
  Box box;
  int32_t label;
  bool crowd;
};

// The label of a sample for detection. Its annotations follow it in memory.
struct BoxLabel {
  // In int32 words, with room for so many annotations.
  static int64_t Words(int64_t annotations) {
    return (int64_t{sizeof(BoxLabel)} + annotations * int64_t{sizeof(Annotation)}) / 4;
  }
  static void Write(int64_t sample, const Frame& frame, std::span<const Annotation> annotations,
                    char* memory) {
    new (memory) BoxLabel{sample, std::ssize(annotations), frame};
    std::uninitialized_copy(annotations.begin(), annotations.end(),
                            reinterpret_cast<Annotation*>(memory + sizeof(BoxLabel)));
  }
  std::span<const Annotation> annotations() const {
    return {reinterpret_cast<const Annotation*>(this + 1), static_cast<size_t>(count)};
  }

  int64_t sample, count;
  Frame frame;
};

// What a sample shows of an object, in its own pixels.
struct SeenObject {
  SeenObject(const Annotation& object, const Frame& frame, const Box& window) {
    constexpr double kEnoughSeen = 0.3;
    const Box whole = frame.ToSample(Intersection(object.box, frame.image));
    box = Intersection(whole, window);
    counts = !object.crowd && box.area() >= kEnoughSeen * whole.area();
  }

  Box box;
  // A crowd, and an object that a crop has left too little of, are neither found nor background.
  bool counts;
};

// A row of a detector's answer, in the sample's pixels. The best come first, and spare rows are
// zeros.
struct DetectionRow {
  static constexpr int64_t kFloats = 6;
  static DetectionRow Of(const Box& box, float score, int32_t label) {
    const auto narrow = [](double value) { return static_cast<float>(value); };
    return {narrow(box.left),   narrow(box.top), narrow(box.width),
            narrow(box.height), score,           narrow(label)};
  }
  static std::span<const DetectionRow> AllIn(std::span<const float> values) {
    return {reinterpret_cast<const DetectionRow*>(values.data()), values.size() / kFloats};
  }
  Box box() const { return {left, top, width, height}; }

  float left, top, width, height, score, label;
};

struct Detection {
  Box box;
  float score;
  int32_t label;
  int64_t row = 0;  // Of the answer that it is from.
};

// In the image, clipped to it and rounded to hundredths: what is scored is what is written.
inline std::vector<Detection> DetectionsIn(const Frame& frame, std::span<const float> rows) {
  std::vector<Detection> found;
  const std::span<const DetectionRow> all = DetectionRow::AllIn(rows);
  for (const DetectionRow& row : all) {
    Box box = Intersection(frame.ToImage(row.box()), frame.image);
    for (double* value : {&box.left, &box.top, &box.width, &box.height})
      *value = std::round(*value * 100) / 100;
    if (row.score > 0 && box.area() > 0)
      found.push_back({box, row.score, static_cast<int32_t>(row.label), &row - all.data()});
  }
  return found;
}

}  // namespace octavo
