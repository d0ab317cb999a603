#include "formats/onnx/import.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "formats/onnx/fold.h"
#include "formats/onnx/importing.h"
#include "formats/onnx/structure.h"
#include "graph/passes/lower.h"
#include "models/patterns.h"
#include "models/surgery.h"

namespace octavo {
namespace {

const Importers& AllImporters() {
  static const Importers kImporters = [] {
    Importers all;
    for (const auto add : {AddLayerImporters, AddPointwiseImporters, AddShapingImporters}) add(all);
    return all;
  }();
  return kImporters;
}

// "/layer1/conv/Conv" gives "layer1.conv.Conv".
std::string AsLayerName(std::string name) {
  constexpr size_t kLongest = 200;
  for (char& letter : name)
    letter = absl::ascii_isalnum(letter) || letter == '_' || letter == '-' ? letter : '.';
  std::vector<std::string> parts = absl::StrSplit(name.substr(0, kLongest), '.', absl::SkipEmpty());
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return absl::StrJoin(parts, ".");
}

class GraphImporter {
 public:
  GraphImporter(const onnx::GraphProto& graph, const Path& folder, int64_t opset,
                const OnnxInput& input)
      : graph_(graph), folder_(folder), opset_(opset), b_(input.sample()) {
    activations_[input.name] = {
        b_.input(), input.shape,
        input.channels_first ? WithLast(4, 1) : PlainOrder(input.shape.size()), 0, input.squeezed};
    channels_first_ = input.channels_first;
  }

  absl::Status ReadInitializers(int64_t file_bytes) {
    constexpr int64_t kMostValues = int64_t{1} << 29, kSpareWork = 1 << 25, kUses = 4;
    int64_t values = 0;
    for (const onnx::TensorProto& tensor : graph_.initializer()) {
      const Shape shape(tensor.dims().begin(), tensor.dims().end());
      values += IsSane(shape) ? Elements(shape) : 0;
      if (values > kMostValues) return BadInput("its weights are past the limit of 2^29 values.");
    }
    work_left_ = kSpareWork + kUses * (values + file_bytes);
    for (const onnx::TensorProto& tensor : graph_.initializer()) {
      absl::StatusOr<Constant> constant = ReadConstant(tensor, folder_);
      RETURN_IF_ERROR(At("the tensor '" + Shown(tensor.name()) + "'", constant.status()));
      constants_[tensor.name()] = *std::move(constant);
    }
    return absl::OkStatus();
  }

  // A node whose inputs are missing follows one that has failed, and is judged by its op alone.
  absl::Status Add(const onnx::NodeProto& node) {
    Importing n = {node, NodeAttributes(node), opset_, {}, {}, b_, result_.tensors};
    bool complete = true;
    for (const std::string& name : node.input()) {
      n.activations.push_back(activations_.contains(name) ? &activations_[name] : nullptr);
      n.constants.push_back(constants_.contains(name) ? &constants_[name] : nullptr);
      complete &= name.empty() || n.activations.back() != nullptr || n.constants.back() != nullptr;
      if (n.constants.back() != nullptr) work_left_ -= std::ssize(n.constants.back()->values);
    }
    if (work_left_ < 0)
      return BadInput(
          "it computes or copies constants past the limit, of about four times its weights.");
    const bool known = AllImporters().contains(node.op_type()) || CanFold(node.op_type());
    absl::Status status = complete ? Import(n)
                          : !known ? absl::UnimplementedError("")
                          : problems_.empty()
                              ? BadInput("it reads another than the first output of a node.")
                              : absl::OkStatus();
    if (!constants_.contains(node.output(0)))
      steps_.push_back(
          {activations_.contains(node.output(0)) ? b_.graph().layer() : AsLayerName(node.name()),
           &node});
    status.Update(b_.TakeStatus());
    if (status.ok()) return status;
    problems_.push_back(absl::StrFormat(
        "%s (%s): %s", Shown(node.has_name() ? node.name() : node.output(0), 200),
        Shown(node.op_type()),
        absl::IsUnimplemented(status) ? "octavo has no such op." : status.message()));
    if (absl::IsUnimplemented(status) && node.op_type() == "Pow" && opset_ < 17)
      problems_.back() += " If it is part of a layer norm, export with opset 17 or later.";
    return absl::OkStatus();
  }

  absl::StatusOr<Pretrained> Finish(const std::string& output, const std::string& cut) && {
    ASSIGN_OR_RETURN(const std::string end, cut.empty() ? output : OutputAt(cut));
    if (!activations_.contains(end)) RETURN_IF_ERROR(Problems());
    ASSIGN_OR_RETURN(const ValueId last, AsOutput(end));
    ASSIGN_OR_RETURN(const NewModel whole, std::move(b_).Finish({last}));
    result_.graph = EndingAt(whole, {last}).graph;
    if (!shared_.empty())
      result_.notices.push_back("Several nodes share the weights " +
                                Listed({shared_.begin(), shared_.end()}) +
                                ". Each gets a copy, which learns on its own.");
    return std::move(result_);
  }

 private:
  absl::Status Import(Importing& n) {
    const std::string &op = n.node.op_type(), &output = n.node.output(0);
    if (!n.node.domain().empty() && n.node.domain() != "ai.onnx")
      return absl::UnimplementedError(op);
    if ((op == "Shape" || op == "Size") && (n.activation(0) != nullptr || n.constant(0) != nullptr))
      return Keep(output, ShapeOf(n));
    const bool like_computed = op == "CastLike" && n.constant(0) != nullptr;
    if (like_computed || std::ranges::count(n.activations, nullptr) == std::ssize(n.activations))
      return like_computed ? Keep(output, *n.constant(0))
                           : Keep(output, Fold(n.node, n.constants, folder_));
    if (!AllImporters().contains(op)) return absl::UnimplementedError(op);
    RETURN_IF_ERROR(CheckKinds(n));
    b_.Layer(NameFor(n.node));
    ASSIGN_OR_RETURN(Activation y, AllImporters().at(op)(n));
    RETURN_IF_ERROR(b_.status());
    if (!OnlyReshapes(op) && op != "Gather") RETURN_IF_ERROR(KeepSqueezed(n, y));
    activations_[output] = std::move(y);
    return absl::OkStatus();
  }

  // Which inputs may be computed, and which ops may read a norm.
  static absl::Status CheckKinds(const Importing& n) {
    const auto among = [&](std::initializer_list<std::string_view> ops) {
      return std::ranges::count(ops, n.node.op_type()) > 0;
    };
    if (among({"Add", "Sum", "Sub", "Mul", "Div"})) return absl::OkStatus();
    for (size_t i = 0; i < n.activations.size(); ++i) {
      const Activation* input = n.activations[i];
      if (i == 0 ? input == nullptr : input != nullptr && !among({"Concat"}))
        return BadInput(
            "its first input must be an activation, and its other inputs must be constants.");
      if (input != nullptr && input->norm_axis != 0 && !among({"Clip", "Max", "Expand"}))
        return BadInput("it uses an L2 norm for other than normalizing.");
    }
    return absl::OkStatus();
  }

  // A squeezed tensor passes only through ops that count no axes from the front.
  static absl::Status KeepSqueezed(const Importing& n, Activation& y) {
    const auto is_squeezed = [](const Activation* x) { return x != nullptr && x->squeezed; };
    const auto squeezed = std::ranges::find_if(n.activations, is_squeezed);
    if (squeezed == n.activations.end()) return absl::OkStatus();
    const std::string& op = n.node.op_type();
    const auto has_all_axes = [](const Activation* x) { return x != nullptr && !x->squeezed; };
    if (op == "Concat" || op == "Transpose" || op.starts_with("Reduce") ||
        std::ranges::any_of(n.activations, has_all_axes))
      return BadInput("it works on a tensor whose axes were squeezed away. Flatten that instead.");
    y.squeezed = (*squeezed)->squeezed->empty() ? Shape() : Shape{Elements(y.shape)};
    return absl::OkStatus();
  }

  static Constant ShapeOf(const Importing& n) {
    const Shape shape =
        n.activation(0) != nullptr ? n.x().squeezed.value_or(n.x().shape) : n.constant(0)->shape;
    if (n.node.op_type() == "Size") return {{}, {static_cast<double>(Elements(shape))}, true};
    const auto place = [&](int64_t at) {
      return shape.begin() +
             std::clamp(at < 0 ? at + std::ssize(shape) : at, int64_t{0}, std::ssize(shape));
    };
    const auto first = place(n.attributes.Int("start", 0));
    return IntConstant({first, std::max(first, place(n.attributes.Int("end", INT32_MAX)))});
  }

  absl::Status Keep(const std::string& name, absl::StatusOr<Constant> constant) {
    RETURN_IF_ERROR(constant.status());
    work_left_ -= std::ssize(constant->values);
    constants_[name] = *std::move(constant);
    return absl::OkStatus();
  }

  // After its weights if PyTorch has named them, and else after the node.
  std::string NameFor(const onnx::NodeProto& node) {
    const std::string weights = node.input_size() > 1 ? node.input(1) : "";
    std::string name = AsLayerName(
        weights.ends_with(".weight") ? weights.substr(0, weights.rfind('.')) : node.name());
    if (name.empty()) name = absl::AsciiStrToLower(node.op_type());
    const bool has_filters =
        std::set<std::string>{"Conv", "ConvTranspose", "Gemm", "MatMul"}.contains(node.op_type());
    if (has_filters && !used_weights_.insert(weights).second) shared_.insert(weights);
    std::string unique = name;
    while (!layers_.insert(unique).second) unique = absl::StrCat(name, "_", ++repeats_[name] + 1);
    return unique;
  }

  absl::Status Problems() const {
    constexpr size_t kMostShown = 50;
    if (problems_.empty()) return absl::OkStatus();
    const size_t shown = std::min(problems_.size(), kMostShown);
    return BadInput(
        "%s cannot be imported:\n  %s%s\nReplace these in the model and export it again, or end it "
        "before them with model.cut.",
        Counted(std::ssize(problems_), "node"),
        absl::StrJoin(problems_.data(), problems_.data() + shown, "\n  "),
        shown < problems_.size() ? "\n  ..." : "");
  }

  // The output of the last node that the pattern covers, whether or not it has been imported.
  absl::StatusOr<std::string> OutputAt(const std::string& cut) const {
    std::vector<std::string> names;
    for (int64_t i = std::ssize(steps_) - 1; i >= 0; --i) {
      const auto& [layer, node] = steps_[i];
      if (Covers(cut, layer) || cut == node->name()) return node->output(0);
      if (activations_.contains(node->output(0))) names.push_back(layer);
    }
    return BadInput("model.cut is '%s', which matches no layer or node. %s", cut,
                    Suggestion(cut, names));
  }

  absl::StatusOr<ValueId> AsOutput(const std::string& name) {
    if (!activations_.contains(name) || activations_[name].norm_axis != 0)
      return BadInput("its output is not computed from its input by supported ops.");
    const Activation& y = activations_[name];
    const onnx::NodeProto none;
    Importing n = {
        none,
        NodeAttributes(none),
        opset_,
        {},
        {},
        b_.Layer(b_.graph().nodes().empty() ? "output" : b_.graph().nodes().back().layer),
        result_.tensors};
    if (y.rank() == 3) {
      // A vector with a spare axis, or a map of one value for each pixel without its channel axis.
      const ValueId plain = n.InOrder(y, PlainOrder(3)).id;
      if (y.shape[1] == 1 || y.shape[2] == 1) return b_.Op("flatten", {plain});
      return n
          .InOrder({plain, {y.shape[0], y.shape[1], y.shape[2], 1}, PlainOrder(4)}, PlainOrder(4))
          .id;
    }
    const bool first = channels_first_ || y.order.back() == 1;
    // Logits of one pixel are a vector.
    if (y.rank() == 4 && Elements(SampleShape(y.shape)) == y.shape[first ? 1 : 3])
      return b_.Op("flatten", {y.id});
    ASSIGN_OR_RETURN(const Activation ordered,
                     n.Operand(y, y.rank() == 4 && first ? WithLast(4, 1) : PlainOrder(y.rank())));
    return ordered.id;
  }

  const onnx::GraphProto& graph_;
  Path folder_;
  int64_t opset_, work_left_ = 0;
  bool channels_first_;
  ModelBuilder b_;
  Pretrained result_;
  std::map<std::string, Activation> activations_;
  std::map<std::string, Constant> constants_;
  std::set<std::string> layers_ = {kModelInput, "loss"}, used_weights_, shared_;
  std::map<std::string, int> repeats_;
  std::vector<std::string> problems_;
  std::vector<std::pair<std::string, const onnx::NodeProto*>> steps_;  // With their layers.
};

// Turns the node that makes probabilities of the logits into an Identity, and returns its op.
std::string DropLastActivation(onnx::GraphProto& graph,
                               const std::vector<const onnx::NodeProto*>& nodes, bool sigmoid_too) {
  std::string name = graph.output(0).name();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->output(0) != name || (*node)->input().empty()) continue;
    std::string op = (*node)->op_type();
    if (op == "Softmax" || op == "LogSoftmax" || (op == "Sigmoid" && sigmoid_too)) {
      std::ranges::find(*graph.mutable_node(), *node, [](const auto& own) {
        return &own;
      })->set_op_type("Identity");
      return op;
    }
    if (op != "Identity" && op != "Transpose" && op != "Cast" && op != "Gather" &&
        !OnlyReshapes(op))
      break;
    name = (*node)->input(0);
  }
  return "";
}

absl::StatusOr<Pretrained> ImportFile(const MappedFile& file, const Path& folder,
                                      const OnnxOptions& options) {
  onnx::ModelProto model;
  if (file.bytes().size() > INT32_MAX ||
      !model.ParseFromArray(file.bytes().data(), static_cast<int>(file.bytes().size())) ||
      !model.has_graph())
    return BadInput(
        "it is no ONNX model, or is cut short. Copy it again, or make it with torch.onnx.export.");
  ASSIGN_OR_RETURN(const int64_t opset, OpsetOf(model));
  ASSIGN_OR_RETURN(const std::vector<const onnx::NodeProto*> nodes, NeededNodes(model.graph()));
  ASSIGN_OR_RETURN(const OnnxInput input, InputOf(model.graph(), nodes, options.input));
  const std::string dropped =
      options.cut.empty()
          ? DropLastActivation(*model.mutable_graph(), nodes, options.drop_last_sigmoid)
          : "";
  GraphImporter importer(model.graph(), folder, opset, input);
  RETURN_IF_ERROR(importer.ReadInitializers(std::ssize(file.bytes())));
  for (const onnx::NodeProto* node : nodes) RETURN_IF_ERROR(importer.Add(*node));
  absl::StatusOr<Pretrained> result =
      std::move(importer).Finish(model.graph().output(0).name(), options.cut);
  if (!result.ok() && input.resized)
    return BadInput(
        "%s\nOr remove model.input: the file has other sizes than its [height, width, channels].",
        result.status().message());
  if (result.ok() && !dropped.empty())
    result->notices.push_back("The ONNX model's last " + dropped +
                              " is left out, so that it gives logits.");
  if (result.ok()) result->ended_in_sigmoid = dropped == "Sigmoid";
  return result;
}

}  // namespace

absl::StatusOr<Pretrained> ImportOnnx(const Path& path, const OnnxOptions& options) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  absl::StatusOr<Pretrained> result = ImportFile(file, Absolute(path).parent_path(), options);
  return result.ok() ? std::move(result) : At(path.string(), result.status());
}

}  // namespace octavo
