// The attributes that ops and kernels share, or that several folders use. The defaults of those
// that a model's ops have are part of the checkpoint format.
#pragma once

#include <array>
#include <cmath>

#include "base/tensor.h"
#include "kernels/attributes.h"

namespace octavo {

// Of convolutions and pools. Pairs are the height and the width.
struct WindowAttrs {
  std::array<int, 2> kernel = {0, 0};  // 0 stands for the whole image.
  std::array<int, 2> stride = {1, 1}, dilation = {1, 1};
  std::array<int, 4> pads = {};  // Top, left, bottom and right.
  bool same = false;             // TensorFlow's SAME padding, in place of `pads`.
  bool ceil = false;             // Whether a last window may reach past the padding.
  int groups = 1;
  OCTAVO_ATTRIBUTES(kernel, stride, dilation, pads, same, ceil, groups)
};

struct ClampAttrs {
  float low = -HUGE_VALF, high = HUGE_VALF;
  OCTAVO_ATTRIBUTES(low, high)

  bool has_low() const { return low > -HUGE_VALF; }
  bool has_high() const { return high < HUGE_VALF; }
  // Runtimes have these two by name, and can fuse them into other operators.
  bool IsReluOrRelu6() const { return low == 0 && (high == 6 || !has_high()); }
};

struct BatchNormAttrs {
  double epsilon = 0, momentum = 0;
  OCTAVO_ATTRIBUTES(epsilon, momentum)
};

// Multiplies a micro-batch's variance, to give that of the population.
struct UnbiasAttrs {
  float unbias = 1;
  OCTAVO_ATTRIBUTES(unbias)
};

struct DropoutAttrs {
  double rate = 0;
  int stream = 0;  // Gives each dropout layer of a model its own random numbers.
  OCTAVO_ATTRIBUTES(rate, stream)
};

struct TransposeAttrs {
  std::vector<int> order;  // For each axis of the output after the batch, that of the input.
  OCTAVO_ATTRIBUTES(order)

  std::vector<int> WithBatch() const {
    std::vector<int> all = order;
    all.insert(all.begin(), 0);
    return all;
  }
};

struct LayerNormAttrs {
  double epsilon = 0;
  bool centres = true;  // Whether the mean is taken off. RMSNorm leaves it.
  OCTAVO_ATTRIBUTES(epsilon, centres)
};

struct SoftmaxAttrs {
  float gain = 1;  // Multiplies the logits.
  OCTAVO_ATTRIBUTES(gain)
};

// Whether a factor of a batched product is stored with its last two axes swapped.
struct ProductAttrs {
  bool transposes_second = false, transposes_first = false;
  OCTAVO_ATTRIBUTES(transposes_second, transposes_first)
};

// The functions of one value whose integer form is a table.
enum class MathFunction {
  kAbs,
  kCos,
  kElu,
  kErf,
  kExp,
  kGelu,
  kGeluTanh,
  kLog,
  kMish,
  kNonzero,
  kPow,
  kSin,
  kSoftplus,
};

struct FunctionAttrs {
  MathFunction function = MathFunction::kAbs;  // Only kernels have this. An op's name says it.
  float exponent = 1, alpha = 1;               // Of pow, and of elu.
  OCTAVO_ATTRIBUTES(function, exponent, alpha)
};

// The first column that is copied.
struct ColumnAttrs {
  int begin = 0;
  OCTAVO_ATTRIBUTES(begin)
};

// The number of values that kernels with an index table move together.
struct RowAttrs {
  int64_t width = 0;
  OCTAVO_ATTRIBUTES(width)
};

struct WeightQuantizationAttrs {
  int bits = 8;
  bool per_tensor = false;  // Whether all filters get the largest scale.
  int bias_bits = 29;       // The quantized bias stays under this power of two.
  OCTAVO_ATTRIBUTES(bits, per_tensor, bias_bits)
};

// Of the kernels that serve both widths of activations, and cannot tell which from their operands.
struct WidthAttrs {
  int activation_bits = 8;
  OCTAVO_ATTRIBUTES(activation_bits)
};

// The number of values that are averaged.
struct CountAttrs {
  int count = 1;
  OCTAVO_ATTRIBUTES(count)
};

// The share of the way that an end of a range moves in a step, towards zero and away from it.
struct MoveRangeAttrs {
  float inwards = 0, outwards = 0;
  OCTAVO_ATTRIBUTES(inwards, outwards)
};

struct ClusterAttrs {
  bool filters_last = false;  // Whether the last axis of the weights counts the filters.
  OCTAVO_ATTRIBUTES(filters_last)
};

struct SignAttrs {
  float size = 1;
  int stream = 0;
  OCTAVO_ATTRIBUTES(size, stream)
};

// Of the kernels that learn ranges. Each says what its factor is.
struct RangeAttrs {
  float factor = 0;
  OCTAVO_ATTRIBUTES(factor)
};

struct CrossEntropyAttrs {
  double smoothing = 0;
  OCTAVO_ATTRIBUTES(smoothing)
};

struct MarginAttrs {
  double margin = 0, scale = 1;
  OCTAVO_ATTRIBUTES(margin, scale)
};

struct DetectionAttrs {
  double alpha = 0, gamma = 0, box_weight = 0;
  double match_iou = 0, background_iou = 0, min_score = 0, nms_iou = 0;
  OCTAVO_ATTRIBUTES(alpha, gamma, box_weight, match_iou, background_iou, min_score, nms_iou)
};

// Of a detector that was imported with its own decoding: see base/box_coding.h.
struct CodingAttrs {
  std::vector<int> functions;  // A BoxFunction for each of a box's four numbers.
  int bins = 1;                // The raw values of each.
  bool corners = false;
  OCTAVO_ATTRIBUTES(functions, bins, corners)
};

struct CropAttrs {
  static constexpr int kMostLevels = 4;
  int size = 0;                 // Of a crop, in bins.
  std::vector<double> strides;  // Of the levels.
  // For each level but the first: the side of the least square that is cropped from it.
  std::vector<double> sides;
  OCTAVO_ATTRIBUTES(size, strides, sides)

  float LeastArea(size_t level) const {
    if (level > sides.size()) return HUGE_VALF;
    return level == 0 ? 0 : static_cast<float>(sides[level - 1] * sides[level - 1]);
  }
};

struct LevelAttrs {
  int level = 0;
  OCTAVO_ATTRIBUTES(level)
};

// Of the kernels that add a micro-batch's gradient to the step's.
struct AccumulateAttrs {
  int index = -1;  // Of its counter of faults.
  int micro_batches = 1;
  bool fast = false;    // Whether the allreduce may use bf16.
  bool scaled = false;  // Whether its first sums have a shift, which is the last input.
  OCTAVO_ATTRIBUTES(index, micro_batches, fast, scaled)
};

struct ClipAttrs {
  double norm = 0;
  OCTAVO_ATTRIBUTES(norm)
};

struct SgdAttrs {
  double momentum = 0, l2 = 0;
  bool nesterov = false;
  OCTAVO_ATTRIBUTES(momentum, l2, nesterov)
};

struct AdamAttrs {
  double beta1 = 0, beta2 = 0, epsilon = 0, l2 = 0, decay = 0;
  OCTAVO_ATTRIBUTES(beta1, beta2, epsilon, l2, decay)
};

// Whether a tuned GPU kernel rounds in float32 with ties to even, and not as LiteRT.
struct RoundingAttrs {
  bool to_even = false;
  OCTAVO_ATTRIBUTES(to_even)
};

// In bytes: see UnfoldOperands in cuda/tuned/operands.h.
struct UnfoldAttrs {
  int span = 0, stride = 0, before = 0, lines = 0;
  OCTAVO_ATTRIBUTES(span, stride, before, lines)
};

// A call may hold the inputs and then the outputs of several independent calls of one kernel, which
// share their launches on a GPU.
struct SharedLaunchAttrs {
  int members = 1;
  OCTAVO_ATTRIBUTES(members)
};

}  // namespace octavo
