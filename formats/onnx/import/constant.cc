#include "formats/onnx/import/constant.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "absl/strings/numbers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "kernels/portable/numbers.h"

namespace octavo {
namespace {

int64_t Held(int64_t number) { return std::clamp(number, -kMaxElements, kMaxElements); }

absl::StatusOr<std::string> ExternalBytes(const onnx::TensorProto& tensor, const Path& folder,
                                          int64_t count) {
  std::string location;
  int64_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) offset = -1;
  }
  std::error_code error;
  const Path home = std::filesystem::weakly_canonical(folder, error),
             path = std::filesystem::weakly_canonical(folder / location, error);
  const Path inside = path.lexically_relative(home);
  if (error || inside.empty() || *inside.begin() == "..")
    return BadInput(
        "its data is in '%s', outside the model's folder. Copy the file there, or export the model "
        "in one file.",
        Shown(location));
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (offset < 0 || offset > file.size() - count)
    return BadInput("%s is cut short. Copy it again.", path.string());
  std::string bytes;
  RETURN_IF_ERROR(file.Read(offset, count, bytes));
  return bytes;
}

struct Format {
  int64_t width;
  double (*read)(const char*);
  bool whole;
};

template <class T, auto kConvert = nullptr>
constexpr Format FormatOf(bool whole = std::is_integral_v<T>) {
  return {sizeof(T),
          [](const char* bytes) {
            T value;
            std::memcpy(&value, bytes, sizeof value);
            if constexpr (std::is_null_pointer_v<decltype(kConvert)>) {
              return static_cast<double>(value);
            } else {
              return double{kConvert(value)};
            }
          },
          whole};
}

float FromBFloat16(uint16_t bits) { return Widen(static_cast<BFloat16>(bits)); }

// Types of under 32 bits are listed as int32, with their bits.
std::vector<double> ListedValues(const onnx::TensorProto& tensor, const Format& format) {
  std::vector<double> values(tensor.float_data().begin(), tensor.float_data().end());
  values.insert(values.end(), tensor.double_data().begin(), tensor.double_data().end());
  values.insert(values.end(), tensor.int64_data().begin(), tensor.int64_data().end());
  for (const int64_t bits : tensor.int32_data())
    values.push_back(format.read(reinterpret_cast<const char*>(&bits)));
  return values;
}

}  // namespace

Shape Constant::Ints() const {
  Shape ints;
  for (const double value : values)
    ints.push_back(static_cast<int64_t>(Clamp<double>(value, -kMaxElements, kMaxElements)));
  return ints;
}

absl::StatusOr<Constant> ReadConstant(const onnx::TensorProto& tensor, const Path& folder) {
  constexpr int64_t kMostValues = int64_t{1} << 30;
  using Type = onnx::TensorProto;
  static const std::map<int, Format> kFormats = {
      {Type::FLOAT, FormatOf<float>()},
      {Type::DOUBLE, FormatOf<double>()},
      {Type::FLOAT16, FormatOf<uint16_t, FromFloat16>(false)},
      {Type::BFLOAT16, FormatOf<uint16_t, FromBFloat16>(false)},
      {Type::INT64, FormatOf<int64_t>()},
      {Type::INT32, FormatOf<int32_t>()},
      {Type::INT8, FormatOf<int8_t>()},
      {Type::UINT8, FormatOf<uint8_t>()},
      {Type::BOOL, FormatOf<uint8_t>()}};
  if (!kFormats.contains(tensor.data_type()))
    return BadInput("it is of type %d, which octavo does not read.", tensor.data_type());
  const Format& format = kFormats.at(tensor.data_type());
  Constant constant = {{tensor.dims().begin(), tensor.dims().end()}, {}, format.whole};
  if (constant.shape.size() > 8 || !IsSane(constant.shape) ||
      Elements(constant.shape) > kMostValues)
    return BadInput("its shape of %s is past the limit of 8 axes and 2^30 values.",
                    Shown(ToString(constant.shape)));
  std::string external;
  if (tensor.data_location() == Type::EXTERNAL) {
    ASSIGN_OR_RETURN(external,
                     ExternalBytes(tensor, folder, Elements(constant.shape) * format.width));
  }
  const std::string& bytes = external.empty() ? tensor.raw_data() : external;
  constant.values = ListedValues(tensor, format);
  constant.values.reserve(bytes.size() / format.width);
  for (size_t at = 0; at + format.width <= bytes.size(); at += format.width)
    constant.values.push_back(format.read(&bytes[at]));
  if (std::ssize(constant.values) == Elements(constant.shape)) return constant;
  return BadInput("it has %d values for a shape of %s. Export the model again.",
                  constant.values.size(), ToString(constant.shape));
}

const onnx::AttributeProto* NodeAttributes::Find(const std::string& name) const {
  const auto found = std::ranges::find(node_.attribute(), name, &onnx::AttributeProto::name);
  return found == node_.attribute().end() ? nullptr : &*found;
}

int64_t NodeAttributes::Int(const std::string& name, int64_t otherwise) const {
  return Find(name) != nullptr ? Held(Find(name)->i()) : otherwise;
}

Shape NodeAttributes::Ints(const std::string& name, Shape otherwise) const {
  if (Find(name) == nullptr) return otherwise;
  Shape ints;
  std::ranges::transform(Find(name)->ints(), std::back_inserter(ints), Held);
  return ints;
}

}  // namespace octavo
