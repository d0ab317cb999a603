// Sums and products of activations and constants, which broadcast as in ONNX.
#pragma once

#include "formats/onnx/import/importing.h"

namespace octavo {

absl::StatusOr<Operand> SumOf(Importing& n, Operand a, Operand b);
absl::StatusOr<Operand> ProductOf(Importing& n, Operand a, Operand b);
// t * factor + shift.
Operand Rescaled(Importing& n, Operand t, double factor, double shift = 0);

// With the huge numbers by which programs mask logits brought to what reaches the softmax as
// kMaskedLogit.
Constant WithModestMask(const Importing& n, Constant c);
// `a` where `condition` is 1, and `b` where it is 0.
absl::StatusOr<Operand> Chosen(Importing& n, const Operand& condition, const Operand& a,
                               const Operand& b);

// The node's output as a new table, if it is an elementwise function of one input of indices.
std::optional<Activation> AsTable(const Importing& n);

}  // namespace octavo
