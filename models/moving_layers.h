// A job's layers that move, pick or reduce the values of an activation. Errors are about "it".
#pragma once

#include "models/builder.h"
#include "proto/job.pb.h"

namespace octavo {

// Height and width, from one number for both or from two.
template <class List, class Number = typename List::value_type>
std::array<Number, 2> BothAxes(const List& given, std::array<Number, 2> otherwise = {1, 1}) {
  if (given.empty()) return otherwise;
  return {given[0], given[given.size() - 1]};
}

absl::StatusOr<ValueId> AddResize(ModelBuilder& b, ValueId x, const pb::Layer::Resize& resize);
absl::StatusOr<ValueId> AddPad(ModelBuilder& b, ValueId x, const pb::Layer::Pad& pad);
absl::StatusOr<ValueId> AddMean(ModelBuilder& b, ValueId x, const pb::Layer::Mean& mean);
absl::StatusOr<ValueId> AddMax(ModelBuilder& b, ValueId x, const pb::Layer::Max& max);
absl::StatusOr<ValueId> AddTranspose(ModelBuilder& b, ValueId x,
                                     const pb::Layer::Transpose& transpose);
absl::StatusOr<ValueId> AddSlice(ModelBuilder& b, ValueId x, const pb::Layer::Slice& slice);
absl::StatusOr<ValueId> AddGather(ModelBuilder& b, ValueId x, const pb::Layer::Gather& gather);
absl::StatusOr<ValueId> AddConcat(ModelBuilder& b, const Values& inputs,
                                  const pb::Layer::Concat& concat);
absl::StatusOr<ValueId> AddPixelShuffle(ModelBuilder& b, ValueId x, int scale);

}  // namespace octavo
