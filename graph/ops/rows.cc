#include "graph/ops/rows.h"

#include <algorithm>
#include <numeric>

#include "graph/ops/op.h"
#include "graph/ops/ops.h"

namespace octavo {
namespace {

ValueId IntTable(StepGraph& g, const std::vector<int32_t>& values) {
  return g.Constant(Tensor({DType::kInt32, {std::ssize(values)}}, values.data()));
}

int64_t RowsOf(const Shape& shape, int64_t width) { return Elements(SampleShape(shape)) / width; }

ValueId EmitRows(StepGraph& g, const std::string& kernel, Values inputs, const Shape& shape,
                 int64_t width) {
  if (const ValueId qparams = g.value(inputs[0]).qparams; qparams != kNone)
    inputs.push_back(qparams);
  return g.EmitMove(kernel, std::move(inputs), shape, RowAttrs{width});
}

// Where no row is picked twice, the gradient is picked back.
Values PickGradient(const Backward& b) {
  const std::span<const int32_t> from = b.graph.value(b.node.inputs[1]).data.values<int32_t>();
  const Shape shape = b.GradientType(0).shape;
  const int64_t width = b.node.attrs<RowAttrs>().width;
  std::vector<int32_t> back(RowsOf(shape, width), -1);
  std::vector<RowTerm> terms;
  bool repeats = false;
  for (int32_t to = 0; to < std::ssize(from); ++to) {
    if (from[to] < 0) continue;
    repeats |= std::exchange(back[from[to]], to) >= 0;
    terms.push_back({from[to], to, 1});
  }
  return {repeats ? MixRows(b.graph, b.dy[0], shape, width, std::move(terms))
                  : PickRows(b.graph, b.dy[0], shape, width, back)};
}

Values MixGradient(const Backward& b) {
  const auto table = [&](int input) -> const Tensor& {
    return b.graph.value(b.node.inputs[input]).data;
  };
  const std::span<const int32_t> starts = table(1).values<int32_t>(),
                                 from = table(2).values<int32_t>();
  std::vector<RowTerm> terms;
  for (int32_t to = 0; to + 1 < std::ssize(starts); ++to) {
    for (int32_t i = starts[to]; i < starts[to + 1]; ++i)
      terms.push_back({from[i], to, table(3).values<float>()[i]});
  }
  return {MixRows(b.graph, b.dy[0], b.GradientType(0).shape, b.node.attrs<RowAttrs>().width,
                  std::move(terms))};
}

}  // namespace

ValueId PickRows(StepGraph& g, ValueId x, const Shape& shape, int64_t width,
                 const std::vector<int32_t>& from) {
  return EmitRows(g, "pick_rows", {x, IntTable(g, from)}, shape, width);
}

ValueId MixRows(StepGraph& g, ValueId x, const Shape& shape, int64_t width,
                std::vector<RowTerm> terms, const std::string& kernel) {
  std::ranges::stable_sort(terms, {}, &RowTerm::to);
  std::vector<int32_t> starts(RowsOf(shape, width) + 1), from;
  std::vector<float> weights;
  for (const RowTerm& term : terms) {
    ++starts[term.to + 1];
    from.push_back(term.from);
    weights.push_back(term.weight);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return EmitRows(g, kernel,
                  {x, IntTable(g, starts), IntTable(g, from), g.Constant(FloatVector(weights))},
                  shape, width);
}

std::vector<int32_t> PixelTable(const std::vector<int32_t>& rows,
                                const std::vector<int32_t>& columns_from, int64_t columns) {
  std::vector<int32_t> table;
  table.reserve(rows.size() * columns_from.size());
  for (const int32_t y : rows) {
    for (const int32_t x : columns_from)
      table.push_back(y < 0 || x < 0 ? -1 : y * static_cast<int32_t>(columns) + x);
  }
  return table;
}

Shape Spacing::Of(Shape x) const {
  for (int i = 0; i < 2; ++i) x[1 + i] = before[i] + (x[1 + i] - 1) * stride[i] + 1 + after[i];
  return x;
}

ValueId Spaced(StepGraph& g, ValueId x, const Spacing& spacing) {
  const Shape in = g.shape(x), out = spacing.Of(in);
  const auto axis = [&](int i) {
    std::vector<int32_t> from(out[1 + i], -1);
    for (int32_t source = 0; source < in[1 + i]; ++source) {
      const int64_t at = spacing.before[i] + source * spacing.stride[i];
      if (at >= 0 && at < out[1 + i]) from[at] = source;
    }
    return from;
  };
  return PickRows(g, x, out, in[3], PixelTable(axis(0), axis(1), in[2]));
}

void AddRowGradients(OpTable& table) {
  table.gradients["pick_rows"] = PickGradient;
  table.gradients["mix_rows"] = MixGradient;
}

}  // namespace octavo
