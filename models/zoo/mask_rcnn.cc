// Mask R-CNN (He and others, 2017) on a feature pyramid at strides 4 to 32. Its offsets and masks
// are the same for all classes. On MobileNetV2 it has separable convolutions and narrow heads.
#include "absl/strings/str_cat.h"
#include "graph/ops/regions.h"
#include "models/anchors.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

class MaskRcnnBuilder {
 public:
  MaskRcnnBuilder(ModelBuilder& b, ZooOptions options)
      : b_(b),
        options_(options),
        counts_(options.spec.regions()),
        is_mobile_(BackboneOf(options.spec.zoo()) == "mobilenet_v2") {}

  Values Add() {
    const Values levels = Pyramid(Features());
    Values outputs;
    for (int i = 0; i < kLevels; ++i) AddProposalHead(i, levels[i], outputs);
    const ValueId proposals = Proposals(outputs);
    ValueId x =
        b_.Layer("box_head.flatten").Op("flatten", {Crops("box_head", proposals, levels, 7)});
    for (const char* name : {"box_head.fc6", "box_head.fc7"})
      x = b_.Relu(b_.Layer(name).Dense(x, Width(256, 1024), /*bias=*/true, WeightInit::kHeFanIn));
    const ValueId of_boxes = b_.Layer("box_head.offsets").Dense(x, 4, /*bias=*/true),
                  of_classes =
                      b_.Layer("box_head.classes").Dense(x, options_.outputs, /*bias=*/true),
                  offsets = BySample("offsets", of_boxes, proposals),
                  logits = BySample("logits", of_classes, proposals),
                  detections = Named("detections", "select_regions", {offsets, logits, proposals},
                                     RegionCountAttrs{1, counts_.masks()}),
                  masks = BySample("masks", MaskHead(Crops("mask_head", detections, levels, 14)),
                                   detections);
    outputs.insert(outputs.end(), {proposals, detections, masks, offsets, logits});
    return outputs;
  }

 private:
  static constexpr int kLevels = 4;
  static std::vector<double> Strides() { return {4, 8, 16, 32}; }

  int64_t Width(int64_t on_mobilenet, int64_t on_resnet) const {
    return options_.ScaledToEights(is_mobile_ ? on_mobilenet : on_resnet);
  }

  Values Features() {
    if (!is_mobile_)
      return (BackboneOf(options_.spec.zoo()) == "resnet18" ? ResNet18Features : ResNet50Features)(
          b_, options_);
    const Values all = MobileNetV2Features(b_, options_);
    return {all[3], all[6], all[13], all[17]};
  }

  Values Pyramid(const Values& features) {
    const int64_t channels = Width(64, 256);
    Values levels(kLevels);
    ValueId x = kNone;
    for (int i = kLevels - 1; i >= 0; --i) {
      const std::string name = absl::StrCat("pyramid.", i);
      const ValueId lateral = ConvNorm{channels}.Add(b_, name + ".lateral", features[i]);
      if (x != kNone) x = EnlargedLike(b_.Layer(name + ".resize"), x, lateral);
      x = x == kNone ? lateral : b_.Layer(name + ".add").Op("add", {lateral, x});
      levels[i] = ConvNorm{channels, 3, 1, /*depthwise=*/is_mobile_}.Add(b_, name + ".blend", x);
      if (is_mobile_) levels[i] = ConvNorm{channels}.Add(b_, name + ".mix", b_.Relu6(levels[i]));
    }
    return levels;
  }

  // The levels share its weights.
  void AddProposalHead(int level, ValueId x, Values& outputs) {
    constexpr float kOneInAHundred = -4.595F;
    const auto shared = [&](const std::string& name, ValueId input, int64_t filters, int kernel,
                            Initializer bias) {
      if (level == 0) {
        const Shape shape = {filters, kernel, kernel, b_.Channels(input)};
        const auto spread = static_cast<float>(1 / std::sqrt(Elements(SampleShape(shape))));
        b_.Parameter(name + ".weight", shape, {.spread = spread}, Layout::kChannelsLast);
        b_.Parameter(name + ".bias", {filters}, bias);
      }
      b_.Layer(absl::StrCat(name, ".", level));
      const ValueId y = b_.Op("conv", {input, b_.graph().Find(name + ".weight")},
                              SquareWindow(kernel, 1, kernel / 2));
      return b_.Op("bias", {y, b_.graph().Find(name + ".bias")});
    };
    x = b_.Relu(shared("rpn.conv", x, Width(32, 256), 3, {}));
    outputs.push_back(shared("rpn.offsets", x, 4 * options_.anchors, 1, {}));
    outputs.push_back(shared("rpn.logits", x, options_.anchors, 1, {.mean = kOneInAHundred}));
  }

  ValueId Proposals(const Values& of_levels) {
    const pb::Model::Anchors spec = AnchorsOf(options_.spec);
    if (spec.sizes_size() != kLevels)
      b_.Layer("proposals")
          .Fail(BadInput("model.anchors.sizes needs one for each of %d levels.", kLevels));
    ProposalAttrs anchors = {Strides()};
    for (const double size : spec.sizes()) {
      for (const auto& [width, height] : ShapesOfAnchors(spec, size))
        anchors.shapes.insert(anchors.shapes.end(), {width, height});
    }
    return Named("proposals", "propose", of_levels,
                 Attributes(anchors)
                     .With(DetectionAttrs{.nms_iou = 0.7})
                     .With(RegionCountAttrs{counts_.proposals(), counts_.boxes()}));
  }

  ValueId Crops(const std::string& head, ValueId regions, Values levels, int size) {
    levels.insert(levels.begin(), regions);
    return b_.Layer(head + ".crops")
        .Op("crop_regions", levels, CropAttrs{size, Strides(), /*sides=*/{112, 224, 448}});
  }

  ValueId MaskHead(ValueId x) {
    ConvOptions conv = {.filters = Width(32, 256),
                        .window = SquareWindow(3, 1, 1),
                        .bias = true,
                        .init = WeightInit::kHeFanIn};
    for (int i = 0; i < 4; ++i)
      x = b_.Relu(b_.Layer(absl::StrCat("mask_head.conv.", i)).Conv(x, conv));
    conv.window = SquareWindow(2, 2, 0);
    x = b_.Relu(b_.Layer("mask_head.enlarge").ConvTranspose(x, conv));
    return b_.Layer("mask_head.logits")
        .Conv(x, {.filters = 1, .window = SquareWindow(1, 1, 0), .bias = true});
  }

  ValueId BySample(const std::string& name, ValueId x, ValueId regions) {
    return Named(name, "by_sample", {x, regions}, {});
  }

  // A layer of one op, whose output has its name.
  ValueId Named(const std::string& name, const char* op, Values inputs, Attributes attributes) {
    const ValueId y = b_.Layer(name).Op(op, std::move(inputs), std::move(attributes));
    if (b_.status().ok()) b_.NameOutput(y, name);
    return y;
  }

  ModelBuilder& b_;
  ZooOptions options_;
  const pb::Model::Regions& counts_;
  bool is_mobile_;
};

}  // namespace

Values MaskRcnn(ModelBuilder& b, ZooOptions options) { return MaskRcnnBuilder(b, options).Add(); }

}  // namespace octavo
