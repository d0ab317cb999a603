#include "kernels/signatures.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/conv_check.h"
#include "kernels/gpu_launches.h"
#include "kernels/plugins.h"
#include "kernels/signature_table.h"

namespace octavo {
namespace {

std::vector<std::string> Parts(absl::string_view text, absl::string_view separator) {
  return absl::StrSplit(text, separator, absl::SkipEmpty());
}

std::vector<OperandDef> ParseOperands(absl::string_view list) {
  std::vector<OperandDef> operands;
  for (const std::string& text : Parts(list, ", ")) {
    auto [types, name] = std::pair<absl::string_view, absl::string_view>(absl::StrSplit(text, ' '));
    OperandDef& operand = operands.emplace_back();
    operand.optional = absl::ConsumeSuffix(&name, "?");
    operand.repeated = absl::ConsumeSuffix(&name, "...");
    absl::ConsumeSuffix(&name, "]");
    std::tie(operand.name, operand.size) =
        std::pair<std::string, std::string>(absl::StrSplit(name, '['));
    for (const std::string& type : Parts(types, "|")) {
      if (type == "Float") {
        operand.dtypes.insert(operand.dtypes.end(), {DType::kFloat32, DType::kBFloat16});
      } else if (type != "Same") {
        const std::optional<DType> dtype = DTypeNamed(type);
        OCTAVO_CHECK(dtype.has_value());
        if (dtype) operand.dtypes.push_back(*dtype);
      }
    }
  }
  return operands;
}

std::multimap<std::string, KernelDef> ParseTable() {
  std::multimap<std::string, KernelDef> table;
  for (const Signature& row : SignatureTable()) {
    const KernelDef def = {ParseOperands(row.inputs), ParseOperands(row.outputs), row.attributes};
    for (const std::string& name : Parts(row.names, " ")) table.emplace(name, def);
  }
  return table;
}

bool Takes(const OperandDef& operand, DType dtype, DType of_first_input) {
  return operand.dtypes.empty() ? dtype == of_first_input
                                : std::ranges::count(operand.dtypes, dtype) > 0;
}

bool HasSize(const OperandDef& operand, int64_t elements, const TensorType& first_input) {
  if (operand.size.empty()) return true;
  if (operand.size == "=") return elements == first_input.elements();
  if (operand.size == "C") return elements == first_input.columns();
  return elements == (operand.size == "N" ? first_input.shape[0] : std::stoll(operand.size));
}

// A convolution's operands have sizes that follow from each other, and from its window.
absl::Status CheckConvSizes(ConvPass pass, const KernelSpec& spec) {
  const bool forward = pass == ConvPass::kForward || pass == ConvPass::kAccumulators;
  const TensorType &y = forward ? spec.outputs[0] : spec.inputs[0],
                   &weights = pass == ConvPass::kWeightGradient ? spec.outputs[0] : spec.inputs[1];
  const ConvShape shape = ConvShapeOf(pass, spec);
  if (y.rows() == shape.window.output_pixels() &&
      weights.elements() == shape.outputs * shape.filter_size() &&
      weights.shape[0] == shape.outputs)
    return absl::OkStatus();
  return absl::InternalError("the sizes of its operands do not fit its window");
}

absl::Status CheckOperands(const char* kind, const std::vector<OperandDef>& wanted,
                           const std::vector<TensorType>& given, const TensorType& first_input) {
  if (given.size() < wanted.size() - (wanted.back().optional ? 1 : 0) ||
      (given.size() > wanted.size() && !wanted.back().repeated)) {
    return absl::InternalError(
        absl::StrFormat("it has %d %ss in place of %d", given.size(), kind, wanted.size()));
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const OperandDef& operand = wanted[std::min(i, wanted.size() - 1)];
    if (!HasSize(operand, given[i].elements(), first_input)) {
      return absl::InternalError(absl::StrFormat("its %s '%s' cannot have the shape %s", kind,
                                                 operand.name, ToString(given[i].shape)));
    }
    if (Takes(operand, given[i].dtype, first_input.dtype)) continue;
    return absl::InternalError(absl::StrFormat("its %s '%s' cannot be of type %s", kind,
                                               operand.name, DTypeName(given[i].dtype)));
  }
  return absl::OkStatus();
}

const std::multimap<std::string, KernelDef>& Definitions() {
  static const std::multimap<std::string, KernelDef> kTable = ParseTable();
  return kTable;
}

absl::Status CheckMember(const KernelSpec& spec) {
  const KernelDef* def = FindKernelDef(spec);
  if (def == nullptr) return absl::InternalError("no kernel has that name and first input");
  RETURN_IF_ERROR(CheckOperands("input", def->inputs, spec.inputs, spec.inputs[0]));
  RETURN_IF_ERROR(CheckOperands("output", def->outputs, spec.outputs, spec.inputs[0]));
  for (const auto& [name, values] : spec.attributes.entries()) {
    if (name == SharedLaunchAttrs::kNames || std::ranges::count(def->attributes, name) > 0)
      continue;
    return absl::InternalError("it has no attribute '" + name + "'");
  }
  const std::optional<ConvPass> pass = ConvPassOf(spec);
  return pass ? CheckConvSizes(*pass, spec) : absl::OkStatus();
}

}  // namespace

bool HasSignature(const std::string& kernel) { return Definitions().contains(kernel); }

const KernelDef* FindKernelDef(const KernelSpec& spec) {
  if (spec.inputs.empty()) return nullptr;
  const DType first = spec.inputs[0].dtype;
  for (auto [entry, end] = Definitions().equal_range(spec.name); entry != end; ++entry) {
    if (Takes(entry->second.inputs[0], first, first)) return &entry->second;
  }
  return nullptr;
}

absl::Status CheckSignature(const KernelSpec& spec) {
  if (spec.name.starts_with(kCustomPrefix) || spec.name.starts_with(kCustomGradientPrefix))
    return absl::OkStatus();
  for (const KernelSpec& member : MembersOf(spec)) {
    if (const absl::Status status = CheckMember(member); !status.ok())
      return At(ToString(member), status);
  }
  return absl::OkStatus();
}

std::string ToString(const KernelSpec& spec) {
  const auto type = [](std::string* out, const TensorType& tensor) {
    absl::StrAppend(out, DTypeName(tensor.dtype), "[", absl::StrJoin(tensor.shape, ", "), "]");
  };
  const auto number = [](std::string* out, double value) {
    char digits[32];
    out->append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  };
  const auto attribute = [&](std::string* out, const Attributes::Map::value_type& entry) {
    absl::StrAppend(out, entry.first, ": ", absl::StrJoin(entry.second, " ", number));
  };
  const std::string attributes = absl::StrJoin(spec.attributes.entries(), ", ", attribute);
  return absl::StrCat(spec.name, "(", absl::StrJoin(spec.inputs, ", ", type), ") -> ",
                      absl::StrJoin(spec.outputs, ", ", type),
                      attributes.empty() ? "" : " {" + attributes + "}");
}

}  // namespace octavo
