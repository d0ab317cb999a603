#include "quant/rewrite.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "graph/passes/lower.h"
#include "kernels/portable/grid.h"
#include "kernels/portable/quantization.h"
#include "quant/algorithms/observers.h"
#include "quant/units.h"

namespace octavo {
namespace {

class Rewriter {
 public:
  Rewriter(const Graph& model, const Scheme& scheme, Graph& step, bool training)
      : model_(model),
        scheme_(scheme),
        target_(scheme.target),
        g_(step),
        training_(training),
        ranges_(RangeNames(model, target_)),
        settings_(RangeSettings(model, scheme)),
        map_(model, step, kNone),
        observers_(step) {}

  IntegerForm Run(ValueId input) {
    g_.SetLayer(kModelInput);
    Keep(model_.Find(kModelInput), input);
    for (const Unit& unit : Units(model_)) {
      g_.SetLayer(unit[0]->layer);
      Add(unit);
    }
    for (ValueId id : model_.outputs()) form_.outputs.push_back(Real(id));
    if (training_) observers_.MoveRanges();
    return std::move(form_);
  }

 private:
  void Add(const Unit& unit) {
    const Node& first = *unit[0];
    const ValueId output = unit.back()->outputs[0];
    if (IsLeftInFloat(first)) return Keep(output, InFloat(unit, &Rewriter::Real));
    if (RunsBetweenRoundings(first, target_))
      return Round(output, InFloat(unit, &Rewriter::Decoded));
    switch (DefOf(first).quant) {
      case QuantRule::kSameGrid:
        return SetCodes(output, OnSameGrid(first));
      case QuantRule::kMapped:
        return SetCodes(output, Mapped(first));
      case QuantRule::kWeighted:
      case QuantRule::kAffine:
        return Convolve(unit);
      default:
        return SetCodes(output, Summed(unit));
    }
  }

  void SetCodes(ValueId in_model, ValueId codes) {
    map_.Set(in_model, form_.codes[in_model] = codes);
  }

  // Gives a value of the model its float32 form, and its codes too if it has a range.
  void Keep(ValueId in_model, ValueId x) {
    reals_[in_model] = x;
    if (ranges_.contains(in_model)) Round(in_model, x);
  }

  void Round(ValueId in_model, ValueId x) {
    const ValueId grid = GridOf(in_model), codes = g_.Emit(target_.quantize_kernel(), {x, grid},
                                                           g_.type(x).As(DType::kUint8));
    g_.SetGrid(codes, grid);
    SetCodes(in_model, RangeIs(pb::Quantization::LEARNED, in_model)
                           ? StraightThrough(x, codes, in_model)
                           : codes);
    if (RangeIs(pb::Quantization::MOVING, in_model)) observers_.Watch(ranges_.at(in_model), x);
  }

  // Outside training no range moves or learns.
  bool RangeIs(pb::Quantization::Ranges how, ValueId in_model) const {
    return training_ && ranges_.contains(in_model) &&
           settings_.at(ranges_.at(in_model)).ranges() == how;
  }

  // The codes, with the gradient of `real`, which they round. A learned range gets one too.
  ValueId StraightThrough(ValueId real, ValueId codes, ValueId in_model) {
    const ValueId grid = g_.value(codes).grid;
    Values inputs = {real, grid, codes};
    if (RangeIs(pb::Quantization::LEARNED, in_model))
      inputs.push_back(ScaleChange(g_, ranges_.at(in_model)));
    const ValueId tied = g_.Emit("straight_through", inputs, g_.type(codes));
    g_.SetGrid(tied, grid);
    return tied;
  }

  // A value as a float layer reads it: not rounded, if it came as float32.
  ValueId Real(ValueId in_model) {
    return reals_.contains(in_model) ? reals_[in_model] : Decoded(in_model);
  }

  // What its codes stand for, if it has any.
  ValueId Decoded(ValueId in_model) {
    const ValueId x = map_[in_model];
    if (!form_.codes.contains(in_model)) return x == kNone ? reals_.at(in_model) : x;
    if (!decoded_.contains(in_model))
      decoded_[in_model] =
          g_.Emit("dequantize", {x, g_.value(x).grid}, g_.type(x).As(DType::kFloat32));
    return decoded_[in_model];
  }

  ValueId InFloat(const Unit& unit, ValueId (Rewriter::*read)(ValueId)) {
    Lowering to = {.graph = g_, .dropout = training_};
    ValueId y = kNone;
    for (const Node* op : unit) {
      Node node = *op;
      for (size_t i = 0; i < node.inputs.size(); ++i)
        node.inputs[i] = i == 0 && y != kNone ? y : (this->*read)(node.inputs[i]);
      y = Lower(to, node);
    }
    return y;
  }

  ValueId GridOf(ValueId in_model) {
    const std::string& range = ranges_.at(in_model);
    if (!grids_.contains(range)) {
      grids_[range] =
          g_.Emit(target_.grid_kernel(), {RangeState(g_, range)}, {DType::kFloat32, {2}});
    }
    return grids_[range];
  }

  ValueId Filled(DType dtype, Shape shape, float value = 0) {
    Tensor tensor({dtype, std::move(shape)});
    if (value != 0) std::ranges::fill(tensor.values<float>(), value);
    return g_.Constant(std::move(tensor));
  }

  ValueId OnSameGrid(const Node& model_node) {
    Node node = map_.Translate(model_node);
    // The inputs' grids differ only where dropout has widened some. The widest holds them all.
    const ValueId grid =
        g_.value(*std::ranges::max_element(node.inputs, {},
                                           [&](ValueId x) { return Gain(g_.value(x).grid); }))
            .grid;
    for (ValueId& x : node.inputs) {
      if (g_.value(x).grid != grid) x = Requantize(Centered(x, grid), grid, {})[0];
    }
    const auto first_new = static_cast<ValueId>(g_.values().size());
    Lowering to = {.graph = g_, .dropout = training_};
    const ValueId y = Lower(to, node);
    for (ValueId id = first_new; id < std::ssize(g_.values()); ++id) {
      if (g_.type(id).dtype == DType::kUint8 && g_.value(id).grid == kNone) g_.SetGrid(id, grid);
    }
    return y;
  }

  ValueId Mapped(const Node& node) {
    const OpDef& op = DefOf(node);
    const ValueId output = node.outputs[0];
    const ValueId grid =
        op.fixed_grid ? g_.Constant(Tensor(Floats(2), &*op.fixed_grid)) : GridOf(output);
    ValueId codes = op.integer(g_, map_.Translate(node), grid);
    g_.SetGrid(codes, grid);
    if (training_) {
      const ValueId real = InFloat({&node}, &Rewriter::Decoded);
      codes = StraightThrough(real, codes, op.fixed_grid ? kNone : output);
      if (RangeIs(pb::Quantization::MOVING, output)) observers_.Watch(ranges_.at(output), real);
    }
    if (!op.fixed_grid || !ranges_.contains(output)) return codes;
    return Requantize(Centered(codes, GridOf(output)), GridOf(output), {})[0];
  }

  double Gain(ValueId grid) const {
    if (g_.value(grid).producer < 0) return 1;
    const Node& node = g_.producer(grid);
    return node.op == "dropout_grid" ? Gain(node.inputs[0]) / (1 - node.attributes.Get("rate")) : 1;
  }

  static Attributes ClampOf(const Unit& unit) {
    return DefOf(*unit.back()).quant == QuantRule::kClamp ? unit.back()->attributes : Attributes();
  }

  // `rounded` is what Requantize gave for the unit. `real` emits the same values before rounding.
  ValueId Observed(const Unit& unit, const Values& rounded, absl::FunctionRef<ValueId()> real) {
    const ValueId output = unit.back()->outputs[0];
    if (RangeIs(pb::Quantization::MOVING, output))
      observers_.WatchExtremes(ranges_.at(output), rounded[2]);
    return RangeIs(pb::Quantization::LEARNED, output) ? StraightThrough(real(), rounded[0], output)
                                                      : rounded[0];
  }

  ValueId Summed(const Unit& unit) {
    const Node first = map_.Translate(*unit[0]);
    const ValueId grid = GridOf(unit.back()->outputs[0]);
    const Sums sums = DefOf(first).quant == QuantRule::kClamp
                          ? Centered(first.inputs[0], grid, first.attributes)
                          : DefOf(first).sums(g_, first, OutputShape(g_, first), grid);
    return Observed(unit, Requantize(sums, grid, ClampOf(unit)),
                    [&] { return InFloat(unit, &Rewriter::Decoded); });
  }

  Sums Centered(ValueId x, ValueId output_grid, const Attributes& clamp = {}) {
    const ValueId grid = g_.value(x).grid;
    return {
        g_.Emit("center", {x, grid}, g_.type(x).As(DType::kInt32)),
        g_.Emit("rescale_multipliers", {grid, output_grid}, MultipliersFor(g_.shape(x)), clamp)};
  }

  // An affine op on its own is a depthwise 1x1 convolution.
  Node AsConvolution(const Node& first) {
    Node node = map_.Translate(first);
    if (DefOf(node).as_conv != nullptr) return DefOf(node).as_conv(g_, node);
    if (DefOf(node).quant == QuantRule::kWeighted) return node;
    const int64_t channels = g_.type(node.inputs[0]).columns();
    node.inputs[1] = Filled(DType::kFloat32, {channels, 1, 1, 1}, 1);
    node.attributes = {{"kernel", {1, 1}}, {"groups", {static_cast<double>(channels)}}};
    return node;
  }

  // Returns their codes and scales.
  Values QuantizeWeights(const Node& first, ValueId w, ValueId bias, ValueId grid) {
    const int bits = DefOf(first).quant == QuantRule::kWeighted
                         ? scheme_.SettingsFor({first.layer}).weight_bits()
                         : 8;
    Attributes how = {{"bits", {static_cast<double>(bits)}}};
    if (target_.symmetric && DefOf(first).as_conv != nullptr) how.Set("shared", {1});
    std::vector<TensorType> outputs = {g_.type(w).As(DType::kInt8), g_.type(bias)};
    if (bits < 8) outputs.push_back(Floats(g_.shape(w)[0] * portable::kScaleTrials));
    return g_.EmitAll("quantize_weights", {w, bias, grid}, outputs, how);
  }

  void Convolve(const Unit& unit) {
    const Shape shape = OutputShape(g_, map_.Translate(*unit[0]));
    const Node conv = AsConvolution(*unit[0]);
    const ValueId output = unit.back()->outputs[0], x = conv.inputs[0],
                  input_grid = g_.value(x).grid;
    const ValueId grid = ranges_.contains(output) ? GridOf(output) : input_grid;
    ValueId w = conv.inputs[1];
    const ValueId bias = Fold(unit, w);
    const Values weights = QuantizeWeights(*unit[0], w, bias, input_grid);
    const TensorType per_channel = {DType::kInt32, {shape.back()}};
    const Values biases = g_.EmitAll("quantize_bias", {bias, weights[0], weights[1], input_grid},
                                     {per_channel, per_channel});
    form_.filters[output] = {weights[0], weights[1], biases[1]};
    const Sums sums = {
        g_.Emit("conv_sums", {x, weights[0], input_grid}, {DType::kInt32, shape}, conv.attributes),
        g_.Emit(target_.multipliers_kernel(), {input_grid, weights[1], grid},
                MultipliersFor(shape))};
    const Attributes clamp = ClampOf(unit);
    const auto real = [&] {
      const ValueId y =
          g_.Emit("scale_sums", {sums.sums, biases[0], sums.multipliers}, {DType::kFloat32, shape});
      return clamp.entries().empty() ? y : g_.Emit("clamp", {y}, g_.type(y), clamp);
    };
    if (!ranges_.contains(output)) return Keep(output, real());
    SetCodes(output,
             Observed(unit, Requantize(sums, grid, clamp, biases[0], target_.requantize_kernel()),
                      real));
  }

  // Folds the unit's affine ops into `w`, and returns the bias that they leave.
  ValueId Fold(const Unit& unit, ValueId& w) {
    ValueId bias = kNone;
    for (const Node* node : unit) {
      if (DefOf(*node).quant != QuantRule::kAffine) continue;
      const auto [factor, shift] = DefOf(*node).affine(g_, map_.Translate(*node));
      if (factor != kNone) w = g_.Emit("scale_filters", {w, factor}, g_.type(w));
      bias = bias == kNone     ? shift
             : factor == kNone ? g_.Emit("add", {bias, shift}, g_.type(shift))
                               : g_.Emit("affine", {bias, factor, shift}, g_.type(shift));
    }
    return bias == kNone ? Filled(DType::kFloat32, {g_.shape(w)[0]}) : bias;
  }

  // Returns codes, in-range bits and extremes.
  Values Requantize(Sums sums, ValueId grid, const Attributes& clamp, ValueId offsets = kNone,
                    const char* kernel = "requantize") {
    const TensorType type = g_.type(sums.sums);
    if (offsets == kNone) offsets = Filled(DType::kInt32, {type.columns()});
    const ValueId limits = g_.Emit("code_limits", {grid}, {DType::kInt32, {4}}, clamp);
    Values out = g_.EmitAll(kernel, {sums.sums, offsets, sums.multipliers, limits},
                            {type.As(DType::kUint8),
                             {DType::kUint8, {CeilDivide(type.rows(), 8), type.columns()}},
                             {DType::kFloat32, {2 * type.columns()}}},
                            clamp);
    g_.SetGrid(out[0], grid);
    return out;
  }

  const Graph& model_;
  const Scheme& scheme_;
  const Target& target_;
  Graph& g_;
  bool training_;
  std::map<ValueId, std::string> ranges_;
  std::map<std::string, pb::Quantization::Settings> settings_;  // By range.
  std::map<std::string, ValueId> grids_;                        // By range.
  ValueMap map_;                                                // To codes.
  std::map<ValueId, ValueId> reals_, decoded_;
  IntegerForm form_;
  Observers observers_;
};

}  // namespace

IntegerForm LowerQuantized(const Graph& model, const Scheme& scheme, Graph& step, ValueId input,
                           bool training) {
  return Rewriter(model, scheme, step, training).Run(input);
}

void FuseRequantization(Graph& step) {
  for (int index = 0; index < std::ssize(step.nodes()); ++index) {
    Node node = step.nodes()[index];
    if (node.op != "requantize" || step.value(node.inputs[0]).producer < 0) continue;
    const Node& source = step.producer(node.inputs[0]);
    if (source.op != "center" && source.op != "add_sums") continue;
    node.op = source.op + "+" + node.op;
    node.inputs.erase(node.inputs.begin());
    node.inputs.insert(node.inputs.begin(), source.inputs.begin(), source.inputs.end());
    step.Replace(index, std::move(node));
  }
}

}  // namespace octavo
