#include "data/npy.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace octavo {
namespace {

struct Array {
  TensorType type;
  bool fortran_order = false;
  std::string_view values;
};

// In a Python dictionary, the text of `key`'s value from after `open` up to `close`.
std::string Entry(std::string_view header, std::string_view key, char open, char close) {
  const size_t begin = header.find(open, header.find(':', header.find(key)));
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  return end == std::string_view::npos ? "?"
                                       : std::string(header.substr(begin + 1, end - begin - 1));
}

absl::StatusOr<Array> Parse(std::string_view file) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  if (file.size() < 12 || !file.starts_with(kMagic)) {
    return BadInput("it is not a NumPy array. Write it with numpy.save.");
  }
  const size_t length_bytes = file[6] == 1 ? 2 : 4, begin = 8 + length_bytes;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, length_bytes);
  const std::string_view header = file.substr(begin, length);
  Array array = {.fortran_order = Entry(header, "'fortran_order'", ':', ',').ends_with("True"),
                 .values = file.substr(begin + header.size())};
  const std::string dtype = Entry(header, "'descr'", '\'', '\'');
  if (dtype != "<f4" && dtype != "|u1") {
    return BadInput(
        "it holds values of type '%s'. Save it with .astype(numpy.float32) if it is "
        "normalized, or with .astype(numpy.uint8) if it is pixels from 0 to 255.",
        dtype);
  }
  array.type.dtype = dtype == "<f4" ? DType::kFloat32 : DType::kUint8;
  const std::string sizes = Entry(header, "'shape'", '(', ')');
  for (const auto size : absl::StrSplit(sizes, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &array.type.shape.emplace_back())) array.type.shape.back() = -1;
  }
  if (!IsSane(array.type.shape) || array.type.bytes() != std::ssize(array.values)) {
    return BadInput("its size does not fit its shape of (%s). Save it again.", sizes);
  }
  return array;
}

class NpySource final : public Source {
 public:
  NpySource(Facts facts, std::string path, MappedFile file, const Array& array)
      : Source(std::move(facts)), path_(std::move(path)), file_(std::move(file)), array_(array) {}

  absl::Status Read(int64_t index, char* sample, char* /*label*/) const override {
    const TensorType& type = facts().sample;
    if (array_.fortran_order) {
      ReadColumnMajor(index, sample);
    } else {
      std::memcpy(sample, array_.values.data() + index * type.bytes(), type.bytes());
    }
    if (type.dtype != DType::kFloat32) return absl::OkStatus();
    const std::span values(reinterpret_cast<const float*>(sample), type.elements());
    if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
      return absl::OkStatus();
    return BadInput("%s: sample %d (from 0) holds NaN or infinity. Replace those values.", path_,
                    index);
  }

 private:
  void ReadColumnMajor(int64_t index, char* sample) const {
    const Shape& shape = array_.type.shape;
    const int64_t width = SizeOf(array_.type.dtype), count = facts().sample.elements();
    for (int64_t i = 0; i < count; ++i) {
      int64_t rest = index * count + i, at = 0;
      for (auto size = shape.rbegin(); size != shape.rend(); rest /= *size++)
        at = at * *size + rest % *size;
      std::memcpy(sample + i * width, array_.values.data() + at * width, width);
    }
  }

  std::string path_;
  MappedFile file_;
  Array array_;
};

}  // namespace

absl::StatusOr<SourcePtr> OpenNpyInputs(const Path& path, const Shape& input) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const absl::StatusOr<Array> array = Parse(file.bytes());
  RETURN_IF_ERROR(At(path.string(), array.status()));
  const Shape& shape = array->type.shape;
  if (!FitsInput(shape, input) && (shape.size() < 2 || !FitsInput(SampleShape(shape), input))) {
    return BadInput(
        "%s has the shape %s, but the model takes samples of %s. Put samples along the "
        "first axis, and channels along the last.",
        path.string(), ToString(shape), ToString(input));
  }
  if (Elements(shape) == 0) return BadInput("%s holds no samples.", path.string());
  Source::Facts facts = {.size = Elements(shape) / Elements(input),
                         .sample = {array->type.dtype, input}};
  return std::make_shared<NpySource>(std::move(facts), path.string(), std::move(file), *array);
}

}  // namespace octavo
