// ONNX's matrix products: with weights, of two activations, and in attention.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/layout.h"
#include "formats/onnx/import/arithmetic.h"
#include "formats/onnx/import/fold.h"
#include "models/attention.h"

namespace octavo {

namespace {

// The same values with their axes in `order`, and then in `shape` unless that is empty.
absl::StatusOr<Operand> Rearranged(Importing& n, const Operand& t, const AxisList& order,
                                   Shape shape = {}) {
  if (shape.empty()) shape = Permuted(FullShapeOf(t), order);
  if (Elements(shape) != Elements(FullShapeOf(t))) return Misfit();
  if (AsActivation(t) != nullptr)
    return Reshaped(n.arranger.Transposed(n.arranger.Filled(*AsActivation(t)), order), shape);
  ASSIGN_OR_RETURN(Constant moved, WithAxesIn(*AsConstant(t), order));
  moved.shape = std::move(shape);
  return moved;
}

absl::StatusOr<Operand> InShape(Importing& n, const Operand& t, const Shape& shape) {
  if (AsConstant(t) != nullptr) return Constant{shape, AsConstant(t)->values};
  return Reshaped(n.arranger.Filled(*AsActivation(t)), shape);
}

AxisList WithLastTwoSwapped(size_t rank) { return WithLast(rank, static_cast<int>(rank) - 2); }

// The weights are [outputs, inputs]. On an image the layer is a 1x1 convolution.
Activation Dense(Importing& n, const Activation& given, int axis, Tensor w) {
  Activation x = n.arranger.WithAxisLast(n.arranger.Settled(given), axis);
  const int64_t units = w.shape()[0], inputs = w.shape()[1],
                rows = Elements(x.shape) / x.shape[axis];
  if (inputs != x.shape[axis]) {
    n.b.Fail(BadInput("its weights of %s do not fit its input of %s.", ToString(w.shape()),
                      ToString(x.shape)));
    return x;
  }
  if (x.rank() == 4 && n.b.graph().IsImage(x.id)) {
    const ValueId filters = n.weights.Weight(
        "conv", {{DType::kFloat32, {units, 1, 1, inputs}}, w.data()}, Layout::kChannelsLast);
    return n.arranger.WithChannels(x, axis, n.b.Op("conv", {x.id, filters}, SquareWindow(1, 1, 0)));
  }
  if (n.b.SampleOf(x.id).size() > 2 || rows == 1)
    x.id = n.b.Reshape(x.id, rows == 1 ? Shape{inputs} : Shape{rows, inputs});
  const bool is_tied = n.weights.Tied("matrix", w) != kNone;
  const ValueId turned = is_tied ? kNone : n.weights.Tied("matrix", Transposed(w, {1, 0}));
  const ValueId y =
      n.b.Op("dense", {x.id, turned != kNone ? turned : n.weights.Weight("matrix", std::move(w))},
             DenseAttrs{turned != kNone});
  return n.arranger.WithChannels(x, axis, y);
}

// Both have as many axes, and at least two.
absl::StatusOr<Activation> BatchedProduct(Importing& n, Activation a, Activation b) {
  ASSIGN_OR_RETURN(Shape shape, BroadcastTogether({a.shape.begin(), a.shape.end() - 2},
                                                  {b.shape.begin(), b.shape.end() - 2}));
  const auto matrices = [&](Activation t, const AxisList& order) {
    t.expanded = t.shape;
    std::ranges::copy(shape, t.expanded.begin());
    t = n.arranger.Filled(t);
    Shape sample = {t.shape[order.end()[-2]], t.shape[order.back()]};
    if (Elements(shape) > 1) sample.insert(sample.begin(), Elements(shape));
    return n.arranger.InOrder(t, order, sample);
  };
  const size_t rank = a.rank();
  const std::vector<int> places = InverseOrder(n.arranger.OrderOf(b));
  const bool is_transposed = places[rank - 2] > places[rank - 1];
  const Values factors = {matrices(a, PlainOrder(rank)),
                          matrices(b, is_transposed ? WithLastTwoSwapped(rank) : PlainOrder(rank))};
  shape.insert(shape.end(), {a.shape[rank - 2], b.shape.back()});
  Activation y =
      Stored(n.b.Op("matmul", factors, ProductAttrs{is_transposed}), shape, PlainOrder(rank));
  y.gain = a.gain * b.gain;
  return y;
}

// Of matrices, of which at least one is an activation.
absl::StatusOr<Activation> ProductOfMatrices(Importing& n, const Operand& a, const Operand& b) {
  const size_t rank = std::max(FullShapeOf(a).size(), FullShapeOf(b).size());
  const auto with_all_axes = [&](const Operand& t) {
    const Constant* c = AsConstant(t);
    if (c != nullptr) return Materialized(n, *c, PlainOrder(rank), LooksLearned(n, *c));
    return Reshaped(n.arranger.Filled(*AsActivation(t)), WithLeadingOnes(FullShapeOf(t), rank));
  };
  for (const bool first : {false, true}) {
    const Constant* c = AsConstant(first ? a : b);
    if (c == nullptr || Elements({c->shape.begin(), c->shape.end() - 2}) != 1) continue;
    Tensor w({DType::kFloat32, {c->shape.end() - 2, c->shape.end()}}, c->Floats().data());
    const Activation x = with_all_axes(first ? b : a);
    ASSIGN_OR_RETURN(const int axis, n.AxisOf(x, first ? -2 : -1));
    return Dense(n, x, axis, first ? std::move(w) : Transposed(w, {1, 0}));
  }
  const Activation x = with_all_axes(a), y = with_all_axes(b);
  RETURN_IF_ERROR(n.b.status());
  return BatchedProduct(n, x, y);
}

// As NumPy's matmul, in which a vector is a row or a column.
absl::StatusOr<Operand> MatrixProduct(Importing& n, Operand a, Operand b) {
  const Shape first = FullShapeOf(a), second = FullShapeOf(b);
  if (first.empty() || second.empty() || Elements(first) == 0 || Elements(second) == 0 ||
      (AsConstant(a) != nullptr && AsConstant(b) != nullptr))
    return Misfit();
  if (first.size() == 1) {
    ASSIGN_OR_RETURN(a, InShape(n, a, {1, first[0]}));
  }
  if (second.size() == 1) {
    ASSIGN_OR_RETURN(b, InShape(n, b, {second[0], 1}));
  }
  ASSIGN_OR_RETURN(Activation y, ProductOfMatrices(n, a, b));
  if (first.size() == 1) y.shape.erase(y.shape.end() - 2);
  if (second.size() == 1) y.shape.pop_back();
  return y;
}

absl::StatusOr<Operand> ImportMatMul(Importing& n) {
  ASSIGN_OR_RETURN(std::vector<Operand> factors, n.Operands(2));
  return MatrixProduct(n, std::move(factors[0]), std::move(factors[1]));
}

absl::StatusOr<Operand> ImportGemm(Importing& n) {
  ASSIGN_OR_RETURN(std::vector<Operand> terms,
                   n.Operands(n.constant(2) != nullptr || n.activation(2) != nullptr ? 3 : 2));
  for (int i = 0; i < 2; ++i) {
    if (FullShapeOf(terms[i]).size() != 2) return Misfit();
    if (n.attributes.Int(i == 0 ? "transA" : "transB", 0) == 0) continue;
    ASSIGN_OR_RETURN(terms[i], Rearranged(n, terms[i], {1, 0}));
  }
  ASSIGN_OR_RETURN(
      Operand y,
      MatrixProduct(n, terms[0], Rescaled(n, std::move(terms[1]), n.attributes.Float("alpha", 1))));
  if (terms.size() == 2) return y;
  return SumOf(n, std::move(y), Rescaled(n, terms[2], n.attributes.Float("beta", 1)));
}

// The letters of the two inputs and of the output. Digits stand for the axes of an ellipsis.
absl::StatusOr<std::vector<std::string>> SubscriptsOf(const Importing& n,
                                                      const std::vector<Operand>& factors) {
  std::vector<std::string> terms = absl::StrSplit(
      absl::StrReplaceAll(n.attributes.Text("equation", ""), {{" ", ""}, {"->", ","}}), ',');
  if (terms.size() != 3) return BadInput("its equation must have two inputs, and name its output.");
  size_t most = 0;
  for (size_t i = 0; i < 3; ++i) {
    const size_t rank = i < 2 ? FullShapeOf(factors[i]).size() : 0, at = terms[i].find("...");
    const size_t unnamed = i < 2 ? rank - std::min(rank, terms[i].size() - 3) : most;
    if (at != std::string::npos)
      terms[i].replace(at, 3, std::string("76543210").substr(8 - unnamed));
    if (at != std::string::npos) most = std::max(most, unnamed);
    if ((i < 2 && terms[i].size() != rank) ||
        std::set(terms[i].begin(), terms[i].end()).size() != terms[i].size())
      return BadInput("its equation must name each axis once.");
  }
  return terms;
}

// Both inputs become batches of matrices.
absl::StatusOr<Operand> ImportEinsum(Importing& n) {
  ASSIGN_OR_RETURN(std::vector<Operand> factors, n.Operands(2));
  ASSIGN_OR_RETURN(const std::vector<std::string> terms, SubscriptsOf(n, factors));
  std::map<char, int64_t> sizes;
  std::string shared, rows, summed, columns;
  for (const char letter : terms[0] + terms[1] + terms[2]) {
    const auto has = [&](int term) { return terms[term].find(letter) != std::string::npos; };
    if (int{has(0)} + int{has(1)} + int{has(2)} < 2)
      return BadInput("it sums an axis of one input alone. Use a sum.");
    const int term = has(0) ? 0 : 1;
    if (sizes.emplace(letter, FullShapeOf(factors[term])[terms[term].find(letter)]).second)
      (!has(2) ? summed : !has(1) ? rows : !has(0) ? columns : shared) += letter;
  }
  const auto shape_of = [&](const std::string& letters) {
    Shape shape;
    for (const char letter : letters) shape.push_back(sizes[letter]);
    return shape;
  };
  const auto order_of = [](const std::string& wanted, const std::string& given) {
    AxisList order;
    for (const char letter : wanted) order.push_back(static_cast<int>(given.find(letter)));
    return order;
  };
  for (int i = 0; i < 2; ++i) {
    const std::string &down = i == 0 ? rows : summed, &across = i == 0 ? summed : columns;
    const Shape matrices = {Elements(shape_of(shared)), Elements(shape_of(down)),
                            Elements(shape_of(across))};
    ASSIGN_OR_RETURN(factors[i],
                     Rearranged(n, factors[i],
                                order_of(absl::StrCat(shared, down, across), terms[i]), matrices));
  }
  ASSIGN_OR_RETURN(Operand y, MatrixProduct(n, factors[0], factors[1]));
  RETURN_IF_ERROR(n.b.status());
  const std::string letters = shared + rows + columns;
  ASSIGN_OR_RETURN(y, InShape(n, y, shape_of(letters)));
  return Rearranged(n, y, order_of(terms[2], letters));
}

// As [batch, heads, tokens, depth]. Keys and values may have fewer heads, which then repeat.
absl::StatusOr<Activation> ByHead(Importing& n, size_t input, int64_t all_heads) {
  if (n.activation(input) == nullptr)
    return BadInput("its queries, keys and values must be activations.");
  Activation x = n.arranger.Settled(*n.activation(input));
  const int64_t heads = n.attributes.Int(input == 0 ? "q_num_heads" : "kv_num_heads", 0);
  if (x.rank() == 3 && heads > 0 && x.shape[2] % heads == 0)
    x = n.arranger.Transposed(Reshaped(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}),
                              {0, 2, 1, 3});
  if (x.rank() != 4 || all_heads % x.shape[1] != 0) return Misfit();
  std::vector<int> places(all_heads);
  for (int64_t head = 0; head < all_heads; ++head)
    places[head] = static_cast<int>(head * x.shape[1] / all_heads);
  return input == 0 ? x : n.arranger.Picked(x, 1, places);
}

absl::StatusOr<Operand> WithMasks(Importing& n, Operand logits) {
  const Shape shape = FullShapeOf(logits);
  if (n.attributes.Int("is_causal", 0) != 0) {
    ASSIGN_OR_RETURN(Constant mask, BroadcastTo(Scalar(0), {shape[2], shape[3]}));
    for (int64_t i = 0; i < std::ssize(mask.values); ++i)
      mask.values[i] = i % shape[3] > i / shape[3] ? kMaskedLogit : 0;
    ASSIGN_OR_RETURN(logits, SumOf(n, logits, mask));
  }
  if (n.constant(3) == nullptr && n.activation(3) == nullptr) return logits;
  const Operand mask =
      n.constant(3) != nullptr ? Operand(WithModestMask(n, *n.constant(3))) : *n.activation(3);
  const bool is_truth = n.constant(3) != nullptr ? n.constant(3)->whole : n.activation(3)->truth;
  return SumOf(n, logits, is_truth ? Rescaled(n, mask, -kMaskedLogit, kMaskedLogit) : mask);
}

absl::StatusOr<Operand> ImportAttention(Importing& n) {
  for (size_t i = 4; i < n.constants.size(); ++i) {
    if (!n.node.input(static_cast<int>(i)).empty())
      return BadInput("it has a cache. Export it without one.");
  }
  if (n.attributes.Float("softcap", 0) != 0)
    return BadInput("it has a softcap. Export it with opset 18.");
  ASSIGN_OR_RETURN(const Activation queries, ByHead(n, 0, 0));
  ASSIGN_OR_RETURN(const Activation keys, ByHead(n, 1, queries.shape[1]));
  ASSIGN_OR_RETURN(const Activation values, ByHead(n, 2, queries.shape[1]));
  const std::string layer = n.b.graph().layer();
  n.b.Layer(layer + ".logits");
  ASSIGN_OR_RETURN(Activation logits,
                   BatchedProduct(n, queries, n.arranger.Transposed(keys, WithLastTwoSwapped(4))));
  logits.gain = n.attributes.Float("scale", 1 / std::sqrt(static_cast<float>(queries.shape[3])));
  n.b.Layer(layer + ".mask");
  ASSIGN_OR_RETURN(const Operand masked, WithMasks(n, logits));
  if (FullShapeOf(masked) != logits.shape) return Misfit();
  n.b.Layer(layer + ".softmax");
  Activation shares = n.arranger.WithAxisLast(*AsActivation(masked), 3);
  shares.id = n.b.Op("softmax", {shares.id},
                     SoftmaxAttrs{static_cast<float>(std::exchange(shares.gain, 1))});
  n.b.Layer(layer + ".values");
  ASSIGN_OR_RETURN(const Activation y, BatchedProduct(n, shares, values));
  if (n.x().rank() == 4) return y;
  return Rearranged(n, y, {0, 2, 1, 3}, {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]});
}

}  // namespace

void AddProductImporters(Importers& importers) {
  importers["MatMul"] = {ImportMatMul, Importer::kAny, /*has_weights=*/true};
  importers["Gemm"] = {ImportGemm, Importer::kAny, /*has_weights=*/true};
  importers["Einsum"] = {ImportEinsum, Importer::kAny, /*has_weights=*/true};
  importers["Attention"] = {ImportAttention, Importer::kAny};
}

}  // namespace octavo
