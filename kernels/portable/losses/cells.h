// The losses of a detector without anchors (YOLOX), once its cells have been given objects.
#pragma once

#include "kernels/portable/losses/detection.h"

namespace octavo::portable {

// Of a logit's sigmoid with a target from 0 to 1: the loss, and its slope.
OCTAVO_PORTABLE inline Pair<float> CrossEntropyWith(float logit, float target) {
  const float small = expf(-fabsf(logit));
  return {Max(logit, 0.0F) - logit * target + log1pf(small),
          (logit > 0 ? 1 : small) / (1 + small) - target};
}

// One less the squared IoU of two boxes, each as its centre and the logarithms of its sides. With
// it comes its slope by the number `along` of the first.
OCTAVO_PORTABLE inline Pair<float> SquaredIouLoss(const float* given, const float* wanted,
                                                  int along) {
  float shared[2], slopes[2], sides[2], area_wanted = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const float own = sides[axis] = expf(Min(given[2 + axis], 8.0F)),
                other = expf(wanted[2 + axis]);
    const float low = given[axis] - own / 2, high = given[axis] + own / 2,
                other_low = wanted[axis] - other / 2, other_high = wanted[axis] + other / 2;
    const float by_high = high < other_high ? 1 : 0, by_low = low > other_low ? 1 : 0;
    shared[axis] = Max(Min(high, other_high) - Max(low, other_low), 0.0F);
    slopes[axis] = along < 2 ? by_high - by_low : (by_high + by_low) * own / 2;
    area_wanted *= other;
  }
  const float area = sides[0] * sides[1], both = shared[0] * shared[1],
              either = area + area_wanted - both;
  if (!(both > 0)) return {1, 0};
  const float iou = both / either, of_both = slopes[along % 2] * shared[1 - along % 2],
              of_either = (along < 2 ? 0 : area) - of_both;
  return {1 - iou * iou, -2 * iou * (of_both - iou * of_either) / either};
}

// Each of these terms gives the loss and the slope of the value `i` of an output, which has `n` for
// each cell. They take each cell's class, and what else the assignment wants of it.
struct ObjectnessTerm {
  OCTAVO_PORTABLE static Pair<float> At(int64_t i, int64_t /*n*/, const float* x,
                                        const int32_t* classes, const float* /*ious*/) {
    return classes[i] == kIgnored ? Pair<float>{} : CrossEntropyWith(x[i], classes[i] >= 0 ? 1 : 0);
  }
};

struct CellClassTerm {
  OCTAVO_PORTABLE static Pair<float> At(int64_t i, int64_t n, const float* x,
                                        const int32_t* classes, const float* ious) {
    const int32_t label = classes[i / n];
    return label < 0 ? Pair<float>{} : CrossEntropyWith(x[i], label == i % n ? ious[i / n] : 0);
  }
};

// Each of a cell's four offsets carries a quarter of its loss.
struct CellBoxTerm {
  static constexpr float kWeight = 5;
  OCTAVO_PORTABLE static Pair<float> At(int64_t i, int64_t /*n*/, const float* x,
                                        const int32_t* classes, const float* wanted) {
    if (classes[i / 4] < 0) return {};
    const Pair<float> loss =
        SquaredIouLoss(x + i / 4 * 4, wanted + i / 4 * 4, static_cast<int>(i % 4));
    return {kWeight * loss.first / 4, kWeight * loss.second};
  }
};

// outputs[N, A * n], classes[N, A], each sample's weight[N], what else the term wants
template <class Term>
struct CellLoss {
  static constexpr int kInputs = 4;
  explicit CellLoss(const Call& call)
      : x(call.In<float>(0)),
        weights(call.In<float>(2)),
        wanted(call.In<float>(3)),
        classes(call.In<int32_t>(1)),
        width(call.input(0).columns()),
        n(width / call.input(1).columns()) {}

  OCTAVO_PORTABLE float Of(int64_t i) const {
    return Term::At(i, n, x, classes, wanted).first * weights[i / width];
  }
  OCTAVO_PORTABLE float Slope(int64_t i) const {
    return Term::At(i, n, x, classes, wanted).second * weights[i / width];
  }
  static int64_t Count(const TensorType& /*type*/) { return 1; }

  const float *x, *weights, *wanted;
  const int32_t* classes;
  int64_t width, n;
};

template <class Term, class L>
void AddCellLoss(KernelTable<L>& table, const std::string& name) {
  table.template Add<float>(name, SummedLoss<CellLoss<Term>, L>);
  table.template Add<float>(name + "_gradient", SummedLossGradient<CellLoss<Term>, L>);
}

template <class L>
void AddCellKernels(KernelTable<L>& table) {
  AddCellLoss<ObjectnessTerm>(table, "objectness_loss");
  AddCellLoss<CellClassTerm>(table, "cell_class_loss");
  AddCellLoss<CellBoxTerm>(table, "cell_box_loss");
}

inline Signatures CellSignatures() {
  const std::string inputs = "F32 outputs, I32 classes, F32 weights[N], F32 wanted";
  return {{"objectness_loss cell_class_loss cell_box_loss", inputs, "F32 losses[N]"},
          {"objectness_loss_gradient cell_class_loss_gradient cell_box_loss_gradient",
           inputs + ", F32 dlosses[N]", "F32 doutputs[=]"}};
}

}  // namespace octavo::portable
