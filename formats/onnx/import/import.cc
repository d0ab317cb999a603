#include "formats/onnx/import/import.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"
#include "formats/onnx/import/arithmetic.h"
#include "formats/onnx/import/detector.h"
#include "formats/onnx/import/fold.h"
#include "formats/onnx/import/formulas.h"
#include "formats/onnx/import/inputs.h"
#include "formats/onnx/import/names.h"
#include "formats/onnx/import/outputs.h"
#include "formats/onnx/import/problems.h"
#include "formats/onnx/import/recognize.h"
#include "models/box_coding.h"
#include "models/patterns.h"
#include "models/surgery.h"

namespace octavo {

namespace {

const Importers& AllImporters() {
  static const Importers kImporters = [] {
    Importers all;
    for (const auto add : {AddArithmeticImporters, AddFunctionImporters, AddWindowImporters,
                           AddProductImporters, AddNormImporters, AddMovingImporters,
                           AddPaddingImporters, AddReductionImporters, AddResizeImporters})
      add(all);
    return all;
  }();
  return kImporters;
}

// Even on a constant, as in a computed position embedding, such an op stays in the model and
// learns.
bool IsLayer(const std::string& op) {
  return op != "Gather" && AllImporters().contains(op) && AllImporters().at(op).has_weights;
}

// Whole numbers stay whole where they are only moved, added or multiplied.
void TrackType(const Importing& n, Activation& y) {
  static const std::set<std::string> kPickers = {"Concat", "Expand", "Gather", "GatherND",
                                                 "Slice",  "Split",  "Tile"},
                                     kExact = {"Add", "Mul", "Neg", "ReduceSum", "Sub"};
  const std::string& op = n.node.op_type();
  const Activation* x = n.activation(0);
  const bool moves = x != nullptr && (OnlyMoves(op) || kPickers.contains(op));
  y.truth = op == "Cast" ? n.attributes.Int("to", 0) == onnx::TensorProto::BOOL
                         : (moves && x->truth && op != "CastLike") ||
                               (FormulaOf(op) != nullptr && FormulaOf(op)->gives_truth);
  bool all_whole = moves || kExact.contains(op);
  for (size_t i = 0; i < n.constants.size(); ++i)
    all_whole &= n.constant(i) != nullptr ? n.constant(i)->whole
                                          : n.activation(i) == nullptr || n.activation(i)->whole;
  y.whole = y.truth || all_whole;
}

// Brings the inputs into the form that the importer takes.
absl::Status Prepare(Importing& n, Importer::Inputs form) {
  if (form == Importer::kAny) return absl::OkStatus();
  for (size_t i = 0; i < n.activations.size(); ++i) {
    if ((n.activation(i) != nullptr) != (i == 0))
      return BadInput(
          "its first input must be an activation, and its other inputs must be constants.");
  }
  const Activation given = n.x();
  n.activations[0] =
      form == Importer::kSettled ? n.arranger.Settled(given) : n.arranger.Filled(given);
  n.activations[0].whole = given.whole;
  n.activations[0].truth = given.truth;
  return n.b.status();
}

Constant ShapeAskedFor(const Importing& n) {
  Shape shape = n.activation(0) != nullptr ? n.x().full_shape() : n.constant(0)->shape;
  if (n.activation(0) != nullptr && n.batch > 1 && !shape.empty()) shape[0] *= n.batch;
  return ShapeAsked(n.node, shape);
}

class GraphImporter {
 public:
  GraphImporter(const onnx::GraphProto& graph, const Structure& structure, Path folder,
                int64_t opset, const OnnxOptions& options)
      : graph_(graph),
        structure_(structure),
        folder_(std::move(folder)),
        opset_(opset),
        options_(options) {}

  absl::StatusOr<Pretrained> Import(int64_t file_bytes) && {
    RETURN_IF_ERROR(ReadInitializers(file_bytes));
    // Constants come first, since what is recognized may need those of later nodes.
    Structure::Nodes rest;
    for (const onnx::NodeProto* node : structure_.nodes()) {
      const auto is_constant = [&](const std::string& name) {
        return name.empty() || known_.constants.contains(name);
      };
      if (std::ranges::all_of(node->input(), is_constant) && !IsLayer(node->op_type())) {
        RETURN_IF_ERROR(Add(*node));
      } else {
        rest.push_back(node);
      }
    }
    RETURN_IF_ERROR(AddInputs());
    for (const onnx::NodeProto* node : rest) RETURN_IF_ERROR(Add(*node));
    const std::optional<CutDetector> detector = AsDetector();
    const absl::StatusOr<Values> outputs =
        detector && !detector->outputs.empty() ? detector->outputs : Outputs();
    if (!outputs.ok()) return WithAdvice(outputs.status());
    ASSIGN_OR_RETURN(const NewModel whole, std::move(b_).Finish(*outputs));
    Pretrained result = {EndingAt(whole, *outputs).graph, std::move(weights_.tensors())};
    if (detector) {
      result.is_detector = !detector->outputs.empty();
      for (const std::string& layer : detector->decoding_layers) {
        if (octavo::OutputOf(*result.graph, layer) != kNone)
          result.decoding_layers.push_back(layer);
      }
      if (detector->coding && !IsThatOfCells(*detector->coding, *result.graph))
        result.box_coding = detector->coding;
      result.notices.push_back(detector->notice);
    }
    if (!weights_.tied().empty())
      result.notices.push_back("Several layers share " +
                               Listed({weights_.tied().begin(), weights_.tied().end()}) +
                               ", and go on doing so.");
    return result;
  }

 private:
  std::optional<CutDetector> AsDetector() {
    if (!options_.may_detect || !options_.cut.empty()) return std::nullopt;
    std::optional<Decoding> decoding = Decoding::Of(graph_, structure_, known_.constants, folder_);
    if (!decoding) return std::nullopt;
    return CutOffDecoding(*decoding, known_, batch_, options_.has_classes, b_, weights_);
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
      known_.constants[tensor.name()] = *std::move(constant);
    }
    return absl::OkStatus();
  }

  absl::Status AddInputs() {
    ASSIGN_OR_RETURN(inputs_, ReadInputs(graph_, structure_, known_.constants, options_));
    for (const OnnxInput& input : inputs_) {
      const std::string name = inputs_.size() == 1 ? kModelInput : PortName(input.name);
      names_.Unique(name);

      Activation x = Stored(b_.AddInput(name, input.sample), input.shape, input.order());
      x.whole = input.whole;
      x.truth = input.truth;
      x.table.resize(input.entries);
      std::iota(x.table.begin(), x.table.end(), 0);
      known_.activations[input.name] = std::move(x);
      batch_ = std::max(batch_, input.batch);
    }
    return absl::OkStatus();
  }

  // The name of one of several inputs or outputs.
  std::string PortName(const std::string& given) const {
    std::string name = AsPortName(given);
    while (name.empty() || b_.graph().Find(name) != kNone) name += "_";
    return name;
  }

  // A node whose inputs are missing follows one that has failed, and is judged by its op alone. So
  // is a node that is only the start of what a later one is recognized as.
  absl::Status Add(const onnx::NodeProto& node) {
    Importing n = {node,       NodeAttributes(node), opset_, batch_,
                   structure_, known_.constants,     b_,     arranger_,
                   weights_};
    const std::optional<Recognized> recognized = Recognize(node, structure_, known_);
    if (recognized && GoesOn(node, *recognized)) return absl::OkStatus();
    bool complete = true;
    for (const std::string& name : recognized
                                       ? std::vector{recognized->input}
                                       : std::vector(node.input().begin(), node.input().end())) {
      n.activations.push_back(known_.activations.contains(name) ? known_.activations[name]
                                                                : Activation());
      n.constants.push_back(known_.constants.contains(name) ? &known_.constants[name] : nullptr);
      complete &= name.empty() || n.activations.back().id != kNone || n.constants.back() != nullptr;
      work_left_ -= std::ssize(n.activations.back().table) / 16;
      if (n.constants.back() != nullptr) work_left_ -= std::ssize(n.constants.back()->values);
    }
    if (work_left_ < 0)
      return BadInput(
          "it computes or copies constants past the limit, of about four times its weights.");
    const bool is_known = AllImporters().contains(node.op_type()) || CanFold(node.op_type());
    absl::Status status =
        complete            ? AddOutputs(n, recognized ? &recognized->importer : nullptr)
        : !is_known         ? absl::UnimplementedError("")
        : problems_.empty() ? BadInput("it reads an output of a node that octavo does not compute.")
                            : absl::OkStatus();
    if (!known_.constants.contains(node.output(0)))
      steps_.emplace_back(known_.activations.contains(node.output(0)) ? b_.graph().layer()
                                                                      : AsLayerName(node.name()),
                          &node);
    status.Update(b_.TakeStatus());
    if (!status.ok()) problems_.Add(node, status);
    return absl::OkStatus();
  }

  // As the weights of a norm follow its division.
  bool GoesOn(const onnx::NodeProto& node, const Recognized& so_far) const {
    const Structure::Nodes readers = structure_.ReadersOf(node.output(0));
    if (readers.size() != 1 || readers[0] == nullptr || options_.cut == node.name()) return false;
    const std::optional<Recognized> next = Recognize(*readers[0], structure_, known_);
    return next && next->input == so_far.input && next->importer.has_weights;
  }

  absl::Status AddOutputs(Importing& n, const Importer* recognized) {
    if (!n.node.domain().empty() && n.node.domain() != "ai.onnx")
      return absl::UnimplementedError("");
    const int outputs = n.node.op_type() == "Split" ? n.node.output_size() : 1;
    for (n.output = 0; n.output < outputs; ++n.output) {
      ASSIGN_OR_RETURN(Operand y, OutputOf(n, recognized));
      RETURN_IF_ERROR(b_.status());
      if (auto* computed = std::get_if<Activation>(&y)) {
        TrackType(n, *computed);
        known_.activations[n.node.output(n.output)] = std::move(*computed);
      } else {
        work_left_ -= std::ssize(AsConstant(y)->values);
        known_.constants[n.node.output(n.output)] = std::get<Constant>(std::move(y));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Operand> OutputOf(Importing& n, const Importer* importer) {
    const std::string& op = n.node.op_type();
    if ((op == "Shape" || op == "Size") && (n.activation(0) != nullptr || n.constant(0) != nullptr))
      return ShapeAskedFor(n);
    const auto computed =
        std::ranges::find_if(n.activations, [](const Activation& x) { return x.id != kNone; });
    if (computed == n.activations.end() && IsLayer(op) && n.constant(0) != nullptr) {
      b_.Layer(names_.For(n.node, /*has_weights=*/false));
      const Constant& first = *std::exchange(n.constants[0], nullptr);
      n.activations[0] = Materialized(n, first, PlainOrder(first.shape.size()), /*learns=*/false);
      RETURN_IF_ERROR(b_.status());
      return OutputOf(n, importer);
    }
    if (computed == n.activations.end() || (op == "CastLike" && n.constant(0) != nullptr))
      return op.starts_with("Constant") ? StatedConstant(n.node, n.constants, folder_)
                                        : Fold(n.node, n.constants, n.output);
    if (std::optional<Activation> table = AsTable(n)) return *std::move(table);
    if (importer == nullptr && !AllImporters().contains(op)) return absl::UnimplementedError(op);
    const bool has_weights = importer != nullptr ? importer->has_weights : HasWeights(n);
    if (importer == nullptr) importer = &AllImporters().at(op);
    if (n.output == 0) b_.Layer(names_.For(n.node, has_weights));
    const Shape before = computed->full_shape();
    RETURN_IF_ERROR(Prepare(n, importer->inputs));
    ASSIGN_OR_RETURN(Operand y, importer->import(n));
    const Shape& after = FullShapeOf(y);
    if (after.size() > 8 || !IsSane(after))
      return BadInput("its output is past the limit of 8 axes and 2^40 values.");
    if (batch_ > 1 && AsActivation(y) != nullptr && !OnlyReshapes(op) &&
        (after.empty() || after[0] != before[0]))
      return BadInput("it does not keep the batch first.");
    return y;
  }

  // Those of a Gather are its first input.
  static bool HasWeights(const Importing& n) {
    const size_t inputs = n.node.op_type() == "Gather" ? 1 : 2;
    return AllImporters().at(n.node.op_type()).has_weights &&
           (n.constant(0) != nullptr || n.constant(inputs - 1) != nullptr);
  }

  // The output of the last node that the pattern covers, whether or not it has been imported.
  absl::StatusOr<std::string> OutputAt(const std::string& cut) const {
    std::vector<std::string> names;
    for (int64_t i = std::ssize(steps_) - 1; i >= 0; --i) {
      const auto& [layer, node] = steps_[i];
      if (Covers(cut, layer) || cut == node->name()) return node->output(0);
      if (known_.activations.contains(node->output(0))) names.push_back(layer);
    }
    return BadInput("model.cut is '%s', which matches no layer or node. %s", cut,
                    Suggestion(cut, names));
  }

  absl::StatusOr<Values> Outputs() {
    std::vector<std::string> ends;
    for (const onnx::ValueInfoProto& output : graph_.output()) ends.push_back(output.name());
    if (!options_.cut.empty()) {
      ASSIGN_OR_RETURN(const std::string end, OutputAt(options_.cut));
      ends = {end};
    }
    const bool are_named = ends.size() > 1 || inputs_.size() > 1;
    const OutputForm form = {std::ranges::any_of(inputs_, &OnnxInput::channels_first),
                             options_.has_labels && !are_named && inputs_[0].sample.size() == 3};
    Values outputs;
    for (const std::string& end : ends) {
      if (!known_.activations.contains(end)) {
        RETURN_IF_ERROR(problems_.AsStatus());
        return BadInput("its output '%s' is not computed from an input. Export it without.",
                        Shown(end));
      }
      b_.Layer(are_named                    ? names_.Unique("output")
               : b_.graph().nodes().empty() ? "output"
                                            : b_.graph().nodes().back().layer);
      ValueId y = AsOutput(b_, arranger_, arranger_.Settled(known_.activations[end]), form);
      if (are_named) y = b_.Op("reshape", {y}, ReshapeAttrs{b_.SampleOf(y)});
      RETURN_IF_ERROR(b_.status());
      if (are_named) b_.NameOutput(y, PortName(end));
      outputs.push_back(y);
    }
    return outputs;
  }

  absl::Status WithAdvice(const absl::Status& status) const {
    if (inputs_[0].resized)
      return BadInput(
          "%s\nOr remove model.input: the file has other sizes than its [height, width, channels].",
          status.message());
    if (batch_ > 1)
      return BadInput("%s\nIt is made for batches of %d. One for a batch of 1 may import.",
                      status.message(), batch_);
    return status;
  }

  const onnx::GraphProto& graph_;
  const Structure& structure_;
  Path folder_;
  int64_t opset_, batch_ = 0, work_left_ = 0;
  const OnnxOptions& options_;
  ModelBuilder b_;
  Arranger arranger_{b_};
  ImportedWeights weights_{b_};
  LayerNames names_{structure_};
  std::vector<OnnxInput> inputs_;
  KnownValues known_;
  Problems problems_;
  std::vector<std::pair<std::string, const onnx::NodeProto*>> steps_;  // With their layers.
};

absl::StatusOr<Pretrained> ImportFile(const MappedFile& file, const Path& folder,
                                      OnnxOptions options) {
  onnx::ModelProto model;
  if (file.bytes().size() > INT32_MAX ||
      !model.ParseFromArray(file.bytes().data(), static_cast<int>(file.bytes().size())) ||
      !model.has_graph())
    return BadInput(
        "it is no ONNX model, or is cut short. Copy it again, or make it with torch.onnx.export.");
  ASSIGN_OR_RETURN(const int64_t opset, OpsetOf(model));

  ASSIGN_OR_RETURN(Structure structure, Structure::Of(model.graph()));
  const std::string dropped =
      options.drop_last_softmax && options.cut.empty() && model.graph().output_size() == 1
          ? DropLastActivation(*model.mutable_graph(), structure, options.drop_last_sigmoid)
          : "";
  if (!dropped.empty()) {
    ASSIGN_OR_RETURN(structure, Structure::Of(model.graph()));
  }
  const std::vector<std::string> classes = ClassesInMetadata(model);
  if (!classes.empty())
    options.has_classes = [&](int64_t count, bool) { return count == std::ssize(classes); };
  ASSIGN_OR_RETURN(Pretrained result,
                   GraphImporter(model.graph(), structure, folder, opset, options)
                       .Import(std::ssize(file.bytes())));
  if (!dropped.empty())
    result.notices.push_back("The ONNX model's last " + dropped +
                             " is left out, so that it gives logits.");
  if (result.is_detector) result.classes = classes;
  result.ended_in_sigmoid = dropped == "Sigmoid";
  return result;
}

}  // namespace

absl::StatusOr<Pretrained> ImportOnnx(const Path& path, const OnnxOptions& options) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  absl::StatusOr<Pretrained> result = ImportFile(file, Absolute(path).parent_path(), options);
  return result.ok() ? std::move(result) : At(path.string(), result.status());
}

}  // namespace octavo
