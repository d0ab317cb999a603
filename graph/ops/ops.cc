#include "graph/ops/ops.h"

namespace octavo {

const OpTable& Ops() {
  static const OpTable* table = [] {
    auto* all = new OpTable;
    for (const auto add :
         {AddActivationOps, AddNormalizationOps, AddBinaryOps, AddConvolutionOps, AddCustomOps,
          AddEmbeddingOps, AddFunctionOps, AddIntegerGradients, AddLossGradients, AddPointwiseOps,
          AddPoolingOps, AddProductOps, AddRegionOps, AddResizeOps, AddRowGradients, AddShapingOps,
          AddSoftmaxOps, AddStandardizingOps, AddTransposedConvOps}) {
      add(*all);
    }
    return all;
  }();
  return *table;
}

}  // namespace octavo
