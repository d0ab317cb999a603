// Between a job's text and the fields that are not messages.
#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <variant>

#include "base/status.h"

namespace octavo {

using Field = google::protobuf::FieldDescriptor;
// An enumeration's value is its name in lower case.
using Scalar = std::variant<bool, int64_t, double, std::string>;

// Checks the type, and the bounds in the field's rule. The error continues "<key> is <text>, ".
absl::StatusOr<Scalar> ParseScalar(const std::string& text, const Field& field);

// `index` counts in a list, where its size appends; it is ignored for a single value.
void SetScalar(google::protobuf::Message& message, const Field& field, int index,
               const Scalar& value);
Scalar GetScalar(const google::protobuf::Message& message, const Field& field, int index);

// "a whole number" and the like.
std::string Expected(const Field& field);

}  // namespace octavo
