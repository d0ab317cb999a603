#include "formats/tflite/header.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "formats/description.h"
#include "formats/port_options.h"
#include "formats/tflite/arena.h"
#include "formats/tflite/file.h"
#include "formats/units.h"

namespace octavo {

namespace {

std::string AsIdentifier(std::string name) {
  for (char& letter : name)
    letter = absl::ascii_isalnum(letter) ? absl::ascii_tolower(letter) : '_';
  return !name.empty() && absl::ascii_isalpha(name[0]) ? name : "model_" + name;
}

// Two question marks could begin a trigraph.
std::string AsLiteral(const std::string& text) {
  return '"' + absl::StrReplaceAll(absl::CEscape(text), {{"?", "\\?"}}) + '"';
}

// As the methods of TFLite Micro's resolver name the file's operators.
std::set<std::string> ResolverNames(const std::string& file) {
  using namespace tflite;  // NOLINT(google-build-using-namespace): for the operators' names.
  static const std::pair<TfliteOp, const char*> kNames[] = {
      {kAbs, "Abs"},
      {kAdd, "Add"},
      {kAveragePool, "AveragePool2D"},
      {kBatchMatmul, "BatchMatMul"},
      {kCast, "Cast"},
      {kConcatenation, "Concatenation"},
      {kConv, "Conv2D"},
      {kCos, "Cos"},
      {kDepthwiseConv, "DepthwiseConv2D"},
      {kDequantize, "Dequantize"},
      {kDiv, "Div"},
      {kExp, "Exp"},
      {kGather, "Gather"},

      {kHardSwish, "HardSwish"},
      {kL2Normalization, "L2Normalization"},
      {kLeakyRelu, "LeakyRelu"},
      {kLog, "Log"},
      {kLogistic, "Logistic"},
      {kMaxPool, "MaxPool2D"},
      {kMaximum, "Maximum"},
      {kMean, "Mean"},
      {kMinimum, "Minimum"},
      {kMul, "Mul"},
      {kPad, "Pad"},
      {kPadV2, "PadV2"},

      {kPrelu, "Prelu"},
      {kQuantize, "Quantize"},
      {kRelu, "Relu"},

      {kReshape, "Reshape"},
      {kResizeBilinear, "ResizeBilinear"},
      {kResizeNearest, "ResizeNearestNeighbor"},
      {kRsqrt, "Rsqrt"},

      {kSin, "Sin"},
      {kSlice, "Slice"},
      {kSoftmax, "Softmax"},
      {kSub, "Sub"},
      {kTanh, "Tanh"},
      {kTranspose, "Transpose"},
      {kTransposeConv, "TransposeConv"}};
  std::set<std::string> names;
  for (const OperatorCode* used : *GetModel(file.data())->operator_codes()) {
    for (const auto& [op, name] : kNames) {
      if (op.code == used->builtin_code()) names.insert(name);
    }
  }
  return names;
}

class HeaderWriter {
 public:
  explicit HeaderWriter(const std::string& name) : prefix_(AsIdentifier(name)) {}

  void Comment(const char* sentence) { absl::StrAppend(&text_, "\n// ", sentence, "\n"); }

  void Whole(const std::string& name, int64_t number) {
    absl::StrAppendFormat(&text_, "enum { %s_%s = %d };\n", prefix_, name, number);
  }

  void Type(const std::string& name, DType dtype) {
    static const std::map<DType, const char*> kTypes = {{DType::kInt8, "int8_t"},
                                                        {DType::kUint8, "uint8_t"},
                                                        {DType::kInt16, "int16_t"},
                                                        {DType::kInt32, "int32_t"},
                                                        {DType::kFloat32, "float"}};
    absl::StrAppendFormat(&text_, "typedef %s %s_%s;\n", kTypes.at(dtype), prefix_, name);
  }

  void Real(const std::string& name, double number) {
    absl::StrAppendFormat(&text_, "static const float %s_%s = %#.9gf;\n", prefix_, name, number);
  }

  // A reading may have an offset that a float would round.
  void Reals(const std::string& name, const std::vector<double>& numbers) {
    std::vector<std::string> items(numbers.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = absl::StrFormat("%.17g", numbers[i]);
    Array("double", name, items);
  }

  template <class Texts>
  void Strings(const std::string& name, const Texts& texts) {
    std::vector<std::string> items(texts.size());
    std::ranges::transform(texts, items.begin(), AsLiteral);
    Array("char* const", name, items);
  }

  void Operators(const std::set<std::string>& names) {
    Whole("operator_count", std::ssize(names));
    absl::StrAppend(&text_, "#ifdef __cplusplus\ntemplate <class Resolver>\nvoid ", prefix_,
                    "_add_operators(Resolver& resolver) {\n");
    for (const std::string& name : names) absl::StrAppend(&text_, "  resolver.Add", name, "();\n");
    text_ += "}\n#endif\n";
  }

  void Bytes(std::string_view bytes) {
    constexpr size_t kPerLine = 24;
    Whole("data_size", std::ssize(bytes));
    absl::StrAppend(&text_, "alignas(16) static const unsigned char ", prefix_, "_data[] = {");
    for (size_t i = 0; i < bytes.size(); ++i)
      absl::StrAppend(&text_, i % kPerLine == 0 ? "\n  " : "", int{static_cast<uint8_t>(bytes[i])},
                      ",");
    text_ += "\n};\n";
  }

  std::string Finish() && { return std::move(text_); }

 private:
  void Array(const char* type, const std::string& name, const std::vector<std::string>& items) {
    if (items.empty()) return;
    Whole(name + "_count", std::ssize(items));
    absl::StrAppend(&text_, "static const ", type, " ", prefix_, "_", name, "[] = {\n  ");
    absl::StrAppend(&text_, absl::StrJoin(items, ",\n  "), "\n};\n");
  }

  std::string prefix_;
  std::string text_ =
      "// An integer model by octavo, for C11 or C++11. Each file that includes this gets a copy.\n"
      "#pragma once\n\n#include <stdint.h>\n#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n";
};

void WritePorts(HeaderWriter& header, const std::string& kind, const std::vector<Port>& ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string name = ports.size() == 1 ? kind : absl::StrCat(kind, "_", i);
    header.Type(name + "_type", ports[i].type.dtype);
    header.Whole(name + "_size", ports[i].type.elements());

    header.Real(name + "_scale", ports[i].scale == 0 ? 1 : ports[i].scale);
    header.Whole(name + "_zero_point", ports[i].zero_point);
  }
}

void WriteFeatures(HeaderWriter& header, const pb::Manifest& manifest) {
  const pb::Preprocessing& table = manifest.preprocessing();
  const Json about = DescribePreprocessing(manifest);
  if (!table.columns().empty())
    header.Comment(
        "One for each feature. That of \"colour=red\" is 1 if the column has that value, and else "
        "0.");
  std::vector<std::string> features;
  for (const std::string& column : table.columns()) {
    const Json values = about.value("categories", Json::object()).value(column, Json::array());
    if (values.empty()) features.push_back(column);
    for (const Json& value : values) features.push_back(column + "=" + value.get<std::string>());
  }
  header.Strings("columns", features);
  if (!about.contains("fill")) return;
  header.Comment("In place of a missing reading. It repeats along a sample.");
  header.Reals("fill", about["fill"].get<std::vector<double>>());
}

}  // namespace

std::string HeaderText(const std::string& name, const pb::Manifest& manifest,
                       const Exported& model) {
  HeaderWriter header(name);
  header.Comment("A quantized value q stands for scale * (q - zero_point).");
  WritePorts(header, "input", model.inputs);
  WritePorts(header, "output", model.outputs);
  const bool is_raw = manifest.job().export_().preprocess();
  const Normalization input = is_raw ? Normalization() : NormalizationOf(manifest);
  header.Comment(
      "The input is (x / divide_by - mean) / std. The two arrays repeat along a sample.");
  header.Whole("divide_by", input.divide_by);
  header.Reals("mean", input.units.means);
  header.Reals("std", input.units.deviations);
  WriteFeatures(header, manifest);
  if (std::optional<Units> units = UnitsOf(manifest)) {
    if (is_raw) units = Normalization().units;
    header.Comment("A value is output * value_std + value_mean.");
    header.Reals("value_mean", units->means);
    header.Reals("value_std", units->deviations);
    header.Strings("values", manifest.preprocessing().target_columns());
  }
  if (!manifest.classes().empty()) header.Comment("In the order of the outputs.");
  header.Strings("classes", manifest.classes());
  if (manifest.job().target() == "micro") {
    header.Comment(
        "For TFLite Micro: the arena to reserve, and the operators for a MicroMutableOpResolver.");
    header.Whole("arena_size", FootprintOf(model.bytes).arena_to_reserve);
    header.Operators(ResolverNames(model.bytes));
  }
  header.Comment("The .tflite file, whose metadata has the whole description.");
  header.Bytes(model.bytes);
  return std::move(header).Finish();
}

}  // namespace octavo
