#include "quant/rewrite.h"

#include <algorithm>

#include "graph/lower.h"
#include "kernels/portable/grid.h"
#include "quant/observers.h"
#include "quant/units.h"

namespace octavo {
namespace {

class Rewriter {
 public:
  Rewriter(const Graph& model, const Target& target, Graph& step, bool training)
      : model_(model),
        target_(target),
        g_(step),
        training_(training),
        ranges_(RangeNames(model)),
        map_(model, step, kNone),
        observers_(step) {}

  Values Run(ValueId input) {
    g_.SetLayer(kModelInput);
    SetReal(model_.Find(kModelInput), input);
    for (const Unit& unit : Units(model_)) {
      g_.SetLayer(unit[0]->layer);
      const ValueId output = unit.back()->outputs[0];
      if (IsLeftInFloat(*unit[0])) {
        SetReal(output, InFloat(*unit[0]));
      } else {
        const QuantRule rule = DefOf(*unit[0]).quant;
        map_.Set(output, rule == QuantRule::kSameGrid ? OnSameGrid(*unit[0])
                         : rule == QuantRule::kMapped ? Mapped(*unit[0])
                                                      : Rounded(unit));
      }
    }
    Values outputs;
    for (ValueId id : model_.outputs()) outputs.push_back(Real(id));
    if (training_) observers_.MoveRanges();
    return outputs;
  }

 private:
  // Gives a value of the model its float32 form, and its codes too if it has a range.
  void SetReal(ValueId in_model, ValueId x) {
    reals_[in_model] = x;
    if (!ranges_.contains(in_model)) return;
    const ValueId grid = GridOf(in_model);
    map_.Set(in_model, g_.Emit("quantize", {x, grid}, g_.type(x).As(DType::kUint8)));
    g_.SetGrid(map_[in_model], grid);
    if (training_) observers_.Watch(ranges_.at(in_model), x);
  }

  ValueId Real(ValueId in_model) {
    const ValueId x = map_[in_model];
    if (model_.value(in_model).fixed()) return x;
    if (!reals_.contains(in_model))
      reals_[in_model] =
          g_.Emit("dequantize", {x, g_.value(x).grid}, g_.type(x).As(DType::kFloat32));
    return reals_[in_model];
  }

  ValueId InFloat(Node node) {
    for (ValueId& x : node.inputs) x = Real(x);
    Lowering to = {.graph = g_, .dropout = training_};
    return Lower(to, node);
  }

  ValueId GridOf(ValueId in_model) {
    const std::string& range = ranges_.at(in_model);
    if (!grids_.contains(range)) {
      grids_[range] = g_.Emit(target_.grid_kernel, {RangeState(g_, range)}, {DType::kFloat32, {2}});
    }
    return grids_[range];
  }

  ValueId Filled(DType dtype, Shape shape, float value = 0) {
    Tensor tensor({dtype, std::move(shape)});
    if (value != 0) std::ranges::fill(tensor.values<float>(), value);
    return g_.Constant(std::move(tensor));
  }

  TensorType MultipliersFor(const Shape& output) const {
    return {DType::kInt32, {MultiplierTable::kRows, output.back()}};
  }

  ValueId OnSameGrid(const Node& model_node) {
    Node node = map_.Translate(model_node);
    // The inputs' grids differ only where dropout has widened some. The widest holds them all.
    const ValueId grid =
        g_.value(*std::ranges::max_element(node.inputs, {},
                                           [&](ValueId x) { return Gain(g_.value(x).grid); }))
            .grid;
    for (ValueId& x : node.inputs) {
      if (g_.value(x).grid != grid) x = Requantize(Centered(x, grid), kNone, grid, {})[0];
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
    if (training_) {
      const ValueId real = InFloat(node);
      codes = g_.Emit("straight_through", {real, grid, codes}, g_.type(codes));
      if (ranges_.contains(output)) observers_.Watch(ranges_.at(output), real);
    }
    g_.SetGrid(codes, grid);
    if (!op.fixed_grid || !ranges_.contains(output)) return codes;
    return Requantize(Centered(codes, GridOf(output)), kNone, GridOf(output), {})[0];
  }

  double Gain(ValueId grid) const {
    if (g_.value(grid).producer < 0) return 1;
    const Node& node = g_.producer(grid);
    return node.attributes.Has("rate") ? Gain(node.inputs[0]) / (1 - node.attributes.Get("rate"))
                                       : 1;
  }

  ValueId Rounded(const Unit& unit) {
    Node first = map_.Translate(*unit[0]);
    if (DefOf(first).as_conv != nullptr) first = DefOf(first).as_conv(g_, first);
    const ValueId output = unit.back()->outputs[0], grid = GridOf(output);
    const Shape shape = OutputShape(g_, first);
    Sums sums;
    ValueId offsets = kNone;
    if (DefOf(first).quant == QuantRule::kSummed) {
      sums = DefOf(first).sums(g_, first, shape, grid);
    } else if (DefOf(first).quant == QuantRule::kClamp) {
      sums = Centered(first.inputs[0], grid, first.attributes);
    } else {
      std::tie(sums, offsets) = Convolved(unit, first, shape, grid);
    }
    const bool clamps = DefOf(*unit.back()).quant == QuantRule::kClamp;
    const Values rounded =
        Requantize(sums, offsets, grid, clamps ? unit.back()->attributes : Attributes());
    if (training_) observers_.WatchExtremes(ranges_.at(output), rounded[2]);
    return rounded[0];
  }

  Sums Centered(ValueId x, ValueId output_grid, const Attributes& clamp = {}) {
    const ValueId grid = g_.value(x).grid;
    return {
        g_.Emit("center", {x, grid}, g_.type(x).As(DType::kInt32)),
        g_.Emit("rescale_multipliers", {grid, output_grid}, MultipliersFor(g_.shape(x)), clamp)};
  }

  // Returns the sums and their offsets. An affine op on its own is a depthwise 1x1 convolution.
  std::pair<Sums, ValueId> Convolved(const Unit& unit, const Node& first, const Shape& shape,
                                     ValueId output_grid) {
    const int64_t channels = shape.back();
    const bool weighted = DefOf(first).quant == QuantRule::kWeighted;
    const ValueId x = first.inputs[0], grid = g_.value(x).grid;
    const Attributes window =
        weighted ? first.attributes
                 : Attributes{{"kernel", {1, 1}}, {"groups", {static_cast<double>(channels)}}};
    ValueId w = weighted ? first.inputs[1] : Filled(DType::kFloat32, {channels, 1, 1, 1}, 1);
    const ValueId bias = Fold(unit, w);

    const TensorType per_channel = {DType::kInt32, {channels}};
    const Values weights = g_.EmitAll("quantize_weights", {w, bias, grid},
                                      {g_.type(w).As(DType::kInt8), g_.type(bias)});
    const ValueId offsets = g_.EmitAll("quantize_bias", {bias, weights[0], weights[1], grid},
                                       {per_channel, per_channel})[0];
    return {
        {g_.Emit("conv_sums", {x, weights[0], grid}, {DType::kInt32, shape}, window),
         g_.Emit("weighted_multipliers", {grid, weights[1], output_grid}, MultipliersFor(shape))},
        offsets};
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
  Values Requantize(Sums sums, ValueId offsets, ValueId grid, const Attributes& clamp) {
    const TensorType type = g_.type(sums.sums);
    if (offsets == kNone) offsets = Filled(DType::kInt32, {type.columns()});
    const ValueId limits = g_.Emit("code_limits", {grid}, {DType::kInt32, {4}}, clamp);
    Values out =
        g_.EmitAll(target_.requantize_kernel, {sums.sums, offsets, sums.multipliers, limits},
                   {type.As(DType::kUint8),
                    {DType::kUint8, {CeilDivide(type.rows(), 8), type.columns()}},
                    {DType::kFloat32, {2 * type.columns()}}},
                   clamp);
    g_.SetGrid(out[0], grid);
    return out;
  }

  const Graph& model_;
  const Target& target_;
  Graph& g_;
  bool training_;
  std::map<ValueId, std::string> ranges_;
  std::map<std::string, ValueId> grids_;  // By range.
  ValueMap map_;                          // To codes.
  std::map<ValueId, ValueId> reals_;
  Observers observers_;
};

}  // namespace

Values LowerQuantized(const Graph& model, const Target& target, Graph& step, ValueId input,
                      bool training) {
  return Rewriter(model, target, step, training).Run(input);
}

void FuseRequantization(Graph& step) {
  for (int index = 0; index < std::ssize(step.nodes()); ++index) {
    Node node = step.nodes()[index];
    if (step.value(node.inputs[0]).producer < 0) continue;
    const Node& source = step.producer(node.inputs[0]);
    if (source.op != "center" && source.op != "add_sums") continue;
    node.op = source.op + "+" + node.op;
    node.inputs.erase(node.inputs.begin());
    node.inputs.insert(node.inputs.begin(), source.inputs.begin(), source.inputs.end());
    step.Replace(index, std::move(node));
  }
}

}  // namespace octavo
