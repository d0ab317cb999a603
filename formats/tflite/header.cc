#include "formats/tflite/header.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "formats/description.h"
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

class HeaderWriter {
 public:
  explicit HeaderWriter(const std::string& name) : prefix_(AsIdentifier(name)) {}

  void Comment(const char* sentence) { absl::StrAppend(&text_, "\n// ", sentence, "\n"); }

  void Whole(const std::string& name, int64_t number) {
    absl::StrAppendFormat(&text_, "enum { %s_%s = %d };\n", prefix_, name, number);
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
      "#pragma once\n\n#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n";
};

void WritePorts(HeaderWriter& header, const std::string& kind, const std::vector<Port>& ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string name = ports.size() == 1 ? kind : absl::StrCat(kind, "_", i);
    header.Whole(name + "_size", ports[i].type.elements());
    if (ports[i].scale == 0) continue;
    header.Real(name + "_scale", ports[i].scale);
    header.Whole(name + "_zero_point", ports[i].zero_point);
  }
}

}  // namespace

std::string HeaderText(const std::string& name, const pb::Manifest& manifest,
                       const Exported& model) {
  HeaderWriter header(name);
  header.Comment("A quantized value q stands for scale * (q - zero_point).");
  WritePorts(header, "input", model.inputs);
  WritePorts(header, "output", model.outputs);
  const Json preprocessing = DescribePreprocessing(manifest);
  header.Comment(
      "The input is (x / divide_by - mean) / std. The two arrays repeat along a sample.");
  header.Whole("divide_by", preprocessing["divide_by"].get<int64_t>());
  for (const char* key : {"mean", "std"})
    header.Reals(key, preprocessing[key].get<std::vector<double>>());
  header.Strings("columns", manifest.preprocessing().columns());
  if (const std::optional<Units> units = UnitsOf(manifest)) {
    header.Comment("A value is output * value_std + value_mean.");
    header.Reals("value_mean", units->means);
    header.Reals("value_std", units->deviations);
  }
  if (!manifest.classes().empty()) header.Comment("In the order of the outputs.");
  header.Strings("classes", manifest.classes());
  header.Comment("The .tflite file, whose metadata has the whole description.");
  header.Bytes(model.bytes);
  return std::move(header).Finish();
}

}  // namespace octavo
