#include "formats/onnx/import/outputs.h"

#include <algorithm>

#include "base/layout.h"

namespace octavo {

std::string DropLastActivation(onnx::GraphProto& graph, const Structure& structure,
                               bool sigmoid_too) {
  bool is_picked = false;  // A part of a softmax does not follow from that part of its logits.
  for (int place = structure.PlaceOfMaker(graph.output(0).name()); place >= 0;) {
    const onnx::NodeProto* node = structure.nodes()[place];
    std::string op = node->op_type();
    if (op == "Sigmoid" ? sigmoid_too : !is_picked && (op == "Softmax" || op == "LogSoftmax")) {
      std::ranges::find(*graph.mutable_node(), node, [](const auto& own) {
        return &own;
      })->set_op_type("Identity");
      return op;
    }
    is_picked |= op == "Gather";
    if (node->input().empty() || (op != "Gather" && !OnlyMoves(op))) break;
    place = structure.PlaceOfMaker(node->input(0));
  }
  return "";
}

ValueId AsOutput(ModelBuilder& b, Arranger& arranger, const Activation& y, OutputForm form) {
  const bool is_batched = y.rank() > 2 && y.rank() <= 4 && y.shape[0] == 1;
  const bool is_map = is_batched && y.rank() == 3 && form.is_for_pixels;
  const bool lies_so = is_batched && arranger.OrderOf(y).back() == 1;
  const bool channels_first =
      is_batched && !is_map &&
      (y.rank() == 4 ? form.channels_first || lies_so : form.channels_first && lies_so);
  const AxisList order = channels_first ? WithLast(y.rank(), 1) : PlainOrder(y.rank());
  Shape sample = AsSample(Permuted(y.shape, order));
  // One pixel, or a vector with a spare axis, is a vector.
  if (Elements(sample) == sample.back() || (is_map && sample.back() == 1)) {
    const ValueId values = arranger.InOrder(y, order, b.SampleOf(y.id));
    return b.SampleOf(values).size() == 1 ? values : b.Op("flatten", {values});
  }
  if (is_map) sample.push_back(1);
  return arranger.InOrder(y, order, sample);
}

}  // namespace octavo
