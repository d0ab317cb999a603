// Labels that are several numbers: values to predict, or whether a sample has each class.
#pragma once

#include <optional>
#include <string_view>

#include "data/dataset.h"

namespace octavo {

// Whether the loss can take it as one of them.
bool IsTarget(double number, const DataContext& context);
// What else it would have to be, as in "it is not ...".
const char* TargetKind(const DataContext& context);
// Nothing unless the cell of a table is one.
std::optional<double> TargetIn(std::string_view cell, const DataContext& context);

// The columns to read, in the model's order if they are the model's.
std::vector<std::string> InModelsOrder(std::vector<std::string> columns,
                                       const DataContext& context);
// Adds a sample's to the index and its fingerprint. They are NaN if it is broken.
void AddTargets(std::span<const double> targets, pb::Index& index);

}  // namespace octavo
