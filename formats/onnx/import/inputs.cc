#include "formats/onnx/import/inputs.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/layout.h"
#include "base/text.h"
#include "formats/onnx/import/names.h"

namespace octavo {

namespace {

using ConstantsByName = std::map<std::string, Constant>;

// The first node that cares tells: a convolution takes channels first, and a Transpose brings them
// there.
std::optional<bool> ChannelsComeFirst(const OnnxInput& input, const Structure& structure) {
  const bool is_image = input.shape.size() == 4;
  std::set<std::string> alike = {input.name};
  for (const onnx::NodeProto* node : structure.nodes()) {
    if (std::ranges::none_of(node->input(),
                             [&](const std::string& name) { return alike.contains(name); }))
      continue;
    const std::string& op = node->op_type();
    if (op.starts_with("Conv") || op.ends_with("Pool") || op == "BatchNormalization" ||
        op == "InstanceNormalization" || op == "GroupNormalization")
      return true;
    if (op == "Transpose")
      return is_image && NodeAttributes(*node).Ints("perm") != Shape{0, 3, 1, 2};
    if (op == "MatMul" && !is_image) return false;
    if (op != "Shape" && !(is_image ? op == "Reshape" || op == "Flatten" : OnlyReshapes(op)))
      alike.insert(node->output().begin(), node->output().end());
  }
  return std::nullopt;
}

bool HasSquareFilters(const Structure& structure, const ConstantsByName& constants) {
  return std::ranges::any_of(structure.nodes(), [&](const onnx::NodeProto* node) {
    if (node->op_type() != "Conv" || node->input_size() < 2 || !constants.contains(node->input(1)))
      return false;
    const Shape& filters = constants.at(node->input(1)).shape;
    return filters.size() == 4 && filters[2] > 1 && filters[3] > 1;
  });
}

// The most rows of a table that the input's values pick from, or 0.
int64_t EntriesPickedBy(const std::string& input, const Structure& structure,
                        const ConstantsByName& constants) {
  std::set<std::string> alike = {input};
  int64_t entries = 0;
  for (const onnx::NodeProto* node : structure.nodes()) {
    if (OnlyMoves(node->op_type()) && !node->input().empty() && alike.contains(node->input(0)))
      alike.insert(node->output(0));
    if (node->op_type() == "Gather" && node->input_size() == 2 && alike.contains(node->input(1)) &&
        constants.contains(node->input(0)) && !constants.at(node->input(0)).values.empty())
      entries = std::max(entries, WithRank(constants.at(node->input(0)).shape, 1)[0]);
  }
  return entries;
}

// Its sizes, of which 0 is open.
absl::StatusOr<OnnxInput> AsDeclared(const onnx::ValueInfoProto& declared) {
  using Type = onnx::TensorProto;
  const onnx::TypeProto::Tensor& tensor = declared.type().tensor_type();
  OnnxInput input = {declared.name()};
  for (const auto& axis : tensor.shape().dim())
    input.shape.push_back(std::max<int64_t>(axis.dim_value(), 0));
  if (input.shape.empty() || input.shape.size() > 4)
    return BadInput("it has %d axes. Export it for a batch of images, sequences or vectors.",
                    input.shape.size());
  // With one axis it is one vector, or a batch of single values.
  input.batch = input.shape.size() > 1 ? input.shape[0] : std::min<int64_t>(input.shape[0], 1);
  if (input.shape.size() > 1 || input.shape[0] == 0) input.shape[0] = 1;
  const int type = tensor.elem_type();
  input.whole = type >= Type::UINT8 && type <= Type::BOOL;
  input.truth = type == Type::BOOL;
  if (type == Type::BOOL || ((type == Type::INT32 || type == Type::INT64) &&
                             absl::StrContains(absl::AsciiStrToLower(input.name), "mask")))
    input.entries = 2;
  return input;
}

bool AgreesWithFixedSizes(const OnnxInput& input, const Shape& sample) {
  return std::ranges::equal(SampleShape(Permuted(input.shape, input.order())), sample,
                            [](int64_t own, int64_t given) { return own == 0 || own == given; });
}

// Completes `input` with `sample`, which replaces its sizes unless it is empty.
absl::Status TakeSizes(OnnxInput& input, Shape sample, bool is_grey) {
  constexpr int64_t kMostValues = int64_t{1} << 28, kLongest = 1'000'000;
  const Shape own = input.shape;
  const AxisList order = input.order();
  if (is_grey && sample.size() == 3 && sample[2] == 1) sample.pop_back();
  if (!sample.empty() && sample.size() != std::max<size_t>(own.size() - 1, 1))
    return BadInput("it has %d axes after the batch, and model.input has %d.", own.size() - 1,
                    sample.size());
  if (!sample.empty())
    input.shape = own.size() == 1 ? sample : Permuted(Batched(1, sample), InverseOrder(order));
  input.resized = input.shape != own && std::ranges::count(own, 0) == 0;
  input.sample = own.size() == 1 ? input.shape : SampleShape(Permuted(input.shape, order));
  if (is_grey) input.sample.push_back(1);
  if (IsSane(input.shape) && std::ranges::max(input.shape) <= kLongest &&
      Elements(input.shape) <= kMostValues)
    return absl::OkStatus();
  return BadInput(
      "its shape of %s is past the limit of 10^6 along an axis, and 2^28 values in a sample.",
      ToString(input.shape));
}

absl::StatusOr<OnnxInput> ReadInput(const onnx::ValueInfoProto& declared, bool is_only,
                                    const Structure& structure, const ConstantsByName& constants,
                                    const OnnxOptions& options) {
  ASSIGN_OR_RETURN(OnnxInput input, AsDeclared(declared));
  const Shape shape = input.shape;
  input.entries = std::max(input.entries, EntriesPickedBy(input.name, structure, constants));
  const bool looks_channels_first =
      shape.size() == 4 && (shape[3] < 1 || shape[3] > 4 || (shape[1] > 0 && shape[1] < shape[3]));
  if (shape.size() > 2 && input.entries == 0)
    input.channels_first = ChannelsComeFirst(input, structure).value_or(looks_channels_first);
  const bool is_grey =
      shape.size() == 3 && is_only && !input.channels_first && input.entries == 0 &&
      (options.input.empty() ? options.data_holds_images || HasSquareFilters(structure, constants)
                             : options.input.size() == 3);
  Shape sample = is_only ? options.input : Shape();
  if (sample.empty() && std::ranges::count(shape, 0) > 0) {
    if (options.sample_in_data)
      sample =
          options.sample_in_data(is_only ? std::nullopt : std::optional(AsPortName(input.name)));
    if (sample.size() + 1 != shape.size() || !AgreesWithFixedSizes(input, sample))
      return BadInput("its sizes are left open. %s",
                      is_only
                          ? "Set model.input."
                          : "Give the data an array of that name, or export it with fixed sizes.");
  }
  RETURN_IF_ERROR(TakeSizes(input, sample, is_grey));
  return input;
}

}  // namespace

absl::StatusOr<std::vector<OnnxInput>> ReadInputs(const onnx::GraphProto& graph,
                                                  const Structure& structure,
                                                  const ConstantsByName& constants,
                                                  const OnnxOptions& options) {
  constexpr int64_t kMostInputs = 64;
  std::vector<const onnx::ValueInfoProto*> declared = TrueInputs(graph);
  std::erase_if(declared, [&](const onnx::ValueInfoProto* input) {
    return structure.ReadersOf(input->name()).empty();
  });
  if (declared.empty() || std::ssize(declared) > kMostInputs)
    return BadInput("its outputs depend on %s. Export it with 1 to %d, and with its weights.",
                    Counted(std::ssize(declared), "input"), kMostInputs);
  std::vector<OnnxInput> inputs;
  for (const onnx::ValueInfoProto* each : declared) {
    absl::StatusOr<OnnxInput> input =
        ReadInput(*each, declared.size() == 1, structure, constants, options);
    RETURN_IF_ERROR(At("its input '" + Shown(each->name()) + "'", input.status()));
    inputs.push_back(*std::move(input));
  }
  return inputs;
}

}  // namespace octavo
