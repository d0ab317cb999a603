// The nodes of an ONNX graph that follow its last convolutions, where a detector decodes its boxes.
#pragma once

#include <optional>

#include "formats/onnx/import/constant.h"
#include "formats/onnx/import/structure.h"

namespace octavo {

class Decoding {
 public:
  using Known = std::map<std::string, Constant>;

  // Nothing if some output comes from another layer with weights, or straight from an input.
  // `constants` are those of the whole graph, and must outlive it like the rest.
  static std::optional<Decoding> Of(const onnx::GraphProto& graph, const Structure& structure,
                                    const Known& constants, Path folder);

  // The outputs of those convolutions, in the graph's order.
  const std::vector<std::string>& heads() const { return heads_; }
  // The graph's outputs for those values of the heads.
  absl::StatusOr<std::vector<Constant>> Run(const std::vector<Constant>& heads);
  // Once it has run: the values that its softmax is over, or 1 if it has none.
  int64_t bins() const { return bins_; }

 private:
  Decoding(const onnx::GraphProto& graph, const Known& constants, Path folder)
      : graph_(&graph), constants_(&constants), folder_(std::move(folder)) {}

  absl::StatusOr<Constant> OutputOf(const onnx::NodeProto& node, const Constants& inputs,
                                    int output);

  const onnx::GraphProto* graph_;
  const Known* constants_;
  Path folder_;
  std::vector<std::string> heads_;
  Structure::Nodes nodes_;
  // They are passed over, since boxes are clipped to their image in any case.
  std::set<const onnx::NodeProto*> last_clips_;
  int64_t bins_ = 1;
};

}  // namespace octavo
