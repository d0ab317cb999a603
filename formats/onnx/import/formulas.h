// ONNX's elementwise ops and reductions, as formulas for constants.
#pragma once

#include "formats/onnx/import/constant.h"

namespace octavo {

struct Formula {
  size_t inputs;  // At most. Those that are left out are NaN.
  double (*value)(const NodeAttributes&, double, double, double);
  bool gives_truth = false;
};
// Null if the op is not elementwise, or not known.
const Formula* FormulaOf(const std::string& op);

using Reduction = double (*)(const std::vector<double>&);
// Null if the op is no reduction, or not known.
Reduction ReductionOf(const std::string& op);

}  // namespace octavo
