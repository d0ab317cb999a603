// The ops of graph/ops/regions.h as ONNX nodes, for a batch of one image. Shapes stay static, since
// what suppression leaves is padded with zeros.
#include "formats/onnx/writing.h"
#include "graph/ops/regions.h"
#include "kernels/portable/numbers.h"

namespace octavo {
namespace {

class RegionWriter {
 public:
  explicit RegionWriter(const Writing& w) : w_(w), out_(w.out) {}

  std::string Propose() {
    Names kinds[2];
    for (size_t i = 0; i < w_.inputs.size(); ++i)
      kinds[i % 2].push_back(Rows(w_.ToOurs(w_.inputs[i], w_.node.inputs[i]), i % 2 == 0 ? 4 : 1));
    std::vector<float> anchors;
    for (const Box& box : AnchorsOfProposals(w_.model, w_.node))
      anchors.insert(anchors.end(),
                     {Widen(box.left), Widen(box.top), Widen(box.width), Widen(box.height)});
    const Tensor table({DType::kFloat32, {std::ssize(anchors) / 4, 4}}, anchors.data());
    return Suppress(Joined(kinds[0], 0), Joined(kinds[1], 0), out_.Constant("anchors", table));
  }

  // Padding has no score, and must not get one.
  std::string Select() {
    const std::string regions = Rows(w_.inputs[2], DetectionRow::kFloats),
                      is_real = Op("Greater", {Columns(regions, 2, 3), Scalar(0)}),
                      logits = Rows(w_.inputs[1], w_.model.type(w_.node.inputs[1]).columns());
    return Suppress(Rows(w_.inputs[0], 4), Op("Where", {is_real, logits, Scalar(-1e4F)}), regions);
  }

  // Each level crops all regions, but those of the others as points, which give zeros.
  std::string Crop() {
    constexpr int64_t kFirstWithHalfPixels = 16;
    out_.RequireOpset(kFirstWithHalfPixels);
    const auto attrs = w_.node.attrs<CropAttrs>();
    const std::string regions = Rows(w_.inputs[0], DetectionRow::kFloats),
                      corner = Columns(regions, 0, 2),
                      corners = Joined({corner, Op("Add", {corner, Columns(regions, 2, 4)})}, 1),
                      area = Op("Mul", {Columns(regions, 2, 3), Columns(regions, 3, 4)}),
                      images = out_.Ints("images", Shape(w_.result()[0], 0));
    Names crops;
    for (size_t i = 0; i < attrs.strides.size(); ++i) {
      const std::string is_own =
          Op("And", {Op("GreaterOrEqual", {area, Scalar(attrs.LeastArea(i))}),
                     Op("Less", {area, Scalar(attrs.LeastArea(i + 1))})});
      crops.push_back(out_.Node("RoiAlign", {w_.inputs[i + 1],
                                             Op("Where", {is_own, corners, Scalar(0)}), images})
                          .Text("coordinate_transformation_mode", "half_pixel")
                          .Int("output_height", attrs.size)
                          .Int("output_width", attrs.size)
                          .Float("spatial_scale", Widen(1 / attrs.strides[i]))
                          .output());
    }
    return Op("Sum", crops);
  }

  std::string BySample() { return Reshape(w_.ToOurs(w_.inputs[0], w_.x()), w_.result()); }

 private:
  std::string Op(const char* op, const Names& inputs) { return out_.Node(op, inputs).output(); }
  std::string Scalar(float value) { return out_.Scalar("number", value); }
  std::string Reshape(const std::string& x, const Shape& shape) {
    return Op("Reshape", {x, out_.Ints("shape", shape)});
  }
  std::string Rows(const std::string& x, int64_t width) { return Reshape(x, {-1, width}); }
  std::string Joined(const Names& parts, int axis) {
    return out_.Node("Concat", parts).Int("axis", axis).output();
  }
  std::string Columns(const std::string& x, int64_t begin, int64_t end) {
    return Op("Slice",
              {x, out_.Ints("starts", {begin}), out_.Ints("ends", {end}), out_.Ints("axes", {1})});
  }

  // Each as its centre and its size. The first four columns of `anchors` are Boxes.
  std::string Decoded(const std::string& offsets, const std::string& anchors) {
    const std::string plain = Op("Div",
                                 {offsets,
                                  out_.Constant("scales", FloatVector({std::begin(kOffsetScales),
                                                                       std::end(kOffsetScales)}))}),
                      sizes = Columns(anchors, 2, 4),
                      moves = Op("Mul", {Op("Add", {Columns(plain, 0, 2), Scalar(0.5F)}), sizes}),
                      ratios =
                          Op("Exp", {Op("Min", {Columns(plain, 2, 4), Scalar(kMostLogRatio)})});
    return Joined({Op("Add", {Columns(anchors, 0, 2), moves}), Op("Mul", {ratios, sizes})}, 1);
  }

  // From offsets[A, 4] and logits[A, C] to the node's DetectionRows.
  std::string Suppress(const std::string& offsets, const std::string& logits,
                       const std::string& anchors) {
    const auto settings = w_.node.attrs<DetectionAttrs>();
    const int64_t count = w_.result()[1];
    const std::string boxes = Decoded(offsets, anchors),
                      by_class = w_.Unsqueezed(w_.Permuted(logits, {1, 0}), {0});
    Names inputs = {w_.Unsqueezed(boxes, {0}), by_class, out_.Ints("count", {count}),
                    Scalar(Widen(settings.nms_iou))};
    if (settings.min_score > 0)
      inputs.push_back(Scalar(Widen(std::log(settings.min_score / (1 - settings.min_score)))));
    // Each row of this is an image, a class and an anchor.
    const std::string
        kept = out_.Node("NonMaxSuppression", inputs).Int("center_point_box", 1).output(),
        picked = Op("GatherND", {boxes, Columns(kept, 2, 3)}), sizes = Columns(picked, 2, 4),
        corners = Op("Sub", {Columns(picked, 0, 2), Op("Mul", {sizes, Scalar(0.5F)})}),
        scores = w_.Unsqueezed(Op("Sigmoid", {Op("GatherND", {by_class, kept})}), {1}),
        labels =
            out_.Node("Cast", {Columns(kept, 1, 2)}).Int("to", onnx::TensorProto::FLOAT).output(),
        padded = Op("Pad", {Joined({corners, sizes, scores, labels}, 1),
                            out_.Ints("pads", {0, 0, count, 0})});
    const std::string best = out_.Node("TopK", {Columns(padded, 4, 5), out_.Ints("count", {count})})
                                 .Int("axis", 0)
                                 .SecondOutput();
    return Reshape(Op("GatherND", {padded, best}), w_.result());
  }

  const Writing& w_;
  OnnxWriter& out_;
};

}  // namespace

void AddRegionWriters(OpWriters& writers) {
  writers["propose"] = [](const Writing& w) { return RegionWriter(w).Propose(); };
  writers["select_regions"] = [](const Writing& w) { return RegionWriter(w).Select(); };
  writers["crop_regions"] = [](const Writing& w) { return RegionWriter(w).Crop(); };
  writers["by_sample"] = [](const Writing& w) { return RegionWriter(w).BySample(); };
}

}  // namespace octavo
