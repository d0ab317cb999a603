#include "orchestrator/job/scalars.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "orchestrator/job/job.h"

namespace octavo {
namespace {

std::vector<std::string> Choices(const Field& field) {
  std::vector<std::string> names(field.enum_type()->value_count());
  for (int i = 0; i < std::ssize(names); ++i)
    names[i] = absl::AsciiStrToLower(field.enum_type()->value(i)->name());
  return names;
}

absl::Status CheckBounds(double number, const Field& field) {
  const pb::Rule& rule = RuleOf(field);
  const double most = rule.has_max()                             ? rule.max()
                      : field.cpp_type() == Field::CPPTYPE_INT32 ? INT32_MAX
                                                                 : HUGE_VAL;
  if (rule.has_min() && number < rule.min())
    return BadInput("but must be at least %.12g.", rule.min());
  if (rule.has_above() && number <= rule.above())
    return BadInput("but must be above %.12g.", rule.above());
  if (rule.has_below() && number >= rule.below())
    return BadInput("but must be below %.12g.", rule.below());
  if (number > most) return BadInput("but must be at most %.12g.", most);
  return absl::OkStatus();
}

absl::StatusOr<Scalar> ParseNumber(const std::string& text, const Field& field) {
  if (RuleOf(field).has_zero() && text == RuleOf(field).zero()) return int64_t{0};
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || !std::isfinite(number)) {
    const bool separated = text.find_first_of(",_") != std::string::npos;
    return BadInput(
        "but must be %s.%s", Expected(field),
        separated ? " Write it without separators, and with a point for decimals." : "");
  }
  RETURN_IF_ERROR(CheckBounds(number, field));
  if (field.cpp_type() == Field::CPPTYPE_DOUBLE) return number;
  if (int64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
  if (number == std::trunc(number) && std::abs(number) < 0x1p53)
    return static_cast<int64_t>(number);
  return BadInput("but must be a whole number below 2^63.");
}

}  // namespace

std::string Expected(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return "true or false";
    case Field::CPPTYPE_DOUBLE:
      return "a number";
    case Field::CPPTYPE_ENUM:
      return Listed(Choices(field), "or");
    case Field::CPPTYPE_STRING:
      return RuleOf(field).path() ? "a path" : "a name";
    default:
      return RuleOf(field).has_zero() ? "a whole number or " + RuleOf(field).zero()
                                      : "a whole number";
  }
}

absl::StatusOr<Scalar> ParseScalar(const std::string& text, const Field& field) {
  const std::string lower = absl::AsciiStrToLower(text);
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      if (lower == "true" || lower == "yes" || lower == "on") return true;
      if (lower == "false" || lower == "no" || lower == "off") return false;
      return BadInput("but must be true or false.");
    case Field::CPPTYPE_ENUM:
      if (field.enum_type()->FindValueByName(absl::AsciiStrToUpper(text)) != nullptr) return lower;
      return BadInput("which is not a choice. %s", Suggestion(text, Choices(field)));
    case Field::CPPTYPE_STRING:
      if (text.empty() || text.find('\0') != std::string::npos)
        return BadInput("but must be %s.", Expected(field));
      if (!IsUtf8(text)) return BadInput("which is not UTF-8 text. Save the job as UTF-8.");
      return text;
    default:
      return ParseNumber(text, field);
  }
}

void SetScalar(google::protobuf::Message& message, const Field& field, int index,
               const Scalar& value) {
  using R = google::protobuf::Reflection;
  const R& reflection = *message.GetReflection();
  const auto store = [&](auto set, auto add, auto replace, auto typed) {
    if (!field.is_repeated()) return (reflection.*set)(&message, &field, typed);
    if (index == reflection.FieldSize(message, &field))
      return (reflection.*add)(&message, &field, typed);
    (reflection.*replace)(&message, &field, index, typed);
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return store(&R::SetBool, &R::AddBool, &R::SetRepeatedBool, std::get<bool>(value));
    case Field::CPPTYPE_DOUBLE:
      return store(&R::SetDouble, &R::AddDouble, &R::SetRepeatedDouble, std::get<double>(value));
    case Field::CPPTYPE_INT32:
      return store(&R::SetInt32, &R::AddInt32, &R::SetRepeatedInt32,
                   static_cast<int32_t>(std::get<int64_t>(value)));
    case Field::CPPTYPE_INT64:
      return store(&R::SetInt64, &R::AddInt64, &R::SetRepeatedInt64, std::get<int64_t>(value));
    case Field::CPPTYPE_ENUM:
      return store(
          &R::SetEnum, &R::AddEnum, &R::SetRepeatedEnum,
          field.enum_type()->FindValueByName(absl::AsciiStrToUpper(std::get<std::string>(value))));
    default:
      using Overload = void (R::*)(google::protobuf::Message*, const Field*, std::string) const;
      return store(static_cast<Overload>(&R::SetString), &R::AddString, &R::SetRepeatedString,
                   std::get<std::string>(value));
  }
}

Scalar GetScalar(const google::protobuf::Message& message, const Field& field, int index) {
  using R = google::protobuf::Reflection;
  const auto load = [&](auto get, auto get_item) {
    const R& reflection = *message.GetReflection();
    return field.is_repeated() ? (reflection.*get_item)(message, &field, index)
                               : (reflection.*get)(message, &field);
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return load(&R::GetBool, &R::GetRepeatedBool);
    case Field::CPPTYPE_DOUBLE:
      return load(&R::GetDouble, &R::GetRepeatedDouble);
    case Field::CPPTYPE_INT32:
      return int64_t{load(&R::GetInt32, &R::GetRepeatedInt32)};
    case Field::CPPTYPE_INT64:
      return load(&R::GetInt64, &R::GetRepeatedInt64);
    case Field::CPPTYPE_ENUM:
      return absl::AsciiStrToLower(load(&R::GetEnum, &R::GetRepeatedEnum)->name());
    default:
      return load(&R::GetString, &R::GetRepeatedString);
  }
}

}  // namespace octavo
