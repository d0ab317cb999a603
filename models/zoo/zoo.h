// Well-known networks. They are laid out and named as torchvision's, unless their files say timm.
#pragma once

#include <cmath>

#include "absl/strings/ascii.h"
#include "models/builder.h"
#include "proto/job.pb.h"

namespace octavo {

struct ZooOptions {
  int64_t outputs;
  double width;     // Multiplies the numbers of channels.
  int64_t anchors;  // At each place of a detector, whose `outputs` count the logits of them all.
  const pb::Model& spec = pb::Model::default_instance();

  int64_t Scaled(int64_t channels) const {
    return std::max<int64_t>(1, std::llround(static_cast<double>(channels) * width));
  }
  int64_t ScaledToEights(int64_t channels) const {
    return ToEights(static_cast<double>(channels) * width);
  }
  // The nearest multiple of eight that is no less than nine tenths of `channels`.
  static int64_t ToEights(double channels) {
    const int64_t nearest = std::max<int64_t>(8, static_cast<int64_t>(channels + 4) / 8 * 8);
    return static_cast<double>(nearest) < 0.9 * channels ? nearest + 8 : nearest;
  }
};

// Adds a network to `b`, and returns its outputs.
using ZooModel = Values (*)(ModelBuilder& b, ZooOptions options);

Values DeitTiny(ModelBuilder& b, ZooOptions options);
Values EfficientDetLite0(ModelBuilder& b, ZooOptions options);
Values EfficientNetB0(ModelBuilder& b, ZooOptions options);
Values EfficientNetLite0(ModelBuilder& b, ZooOptions options);
Values MaskRcnn(ModelBuilder& b, ZooOptions options);
Values MobileFaceNet(ModelBuilder& b, ZooOptions options);
Values MobileNetV2(ModelBuilder& b, ZooOptions options);
Values MobileNetV3Small(ModelBuilder& b, ZooOptions options);
Values ResNet18(ModelBuilder& b, ZooOptions options);
Values ResNet50(ModelBuilder& b, ZooOptions options);
Values SsdMobileNetV2(ModelBuilder& b, ZooOptions options);
Values UNet(ModelBuilder& b, ZooOptions options);
Values Vgg16(ModelBuilder& b, ZooOptions options);
Values YoloxNano(ModelBuilder& b, ZooOptions options);

inline std::map<std::string, ZooModel> Zoo() {
  return {{"deit_tiny", DeitTiny},
          {"efficientdet_lite0", EfficientDetLite0},
          {"efficientnet_b0", EfficientNetB0},
          {"efficientnet_lite0", EfficientNetLite0},
          {"mask_rcnn", MaskRcnn},
          {"mobilefacenet", MobileFaceNet},
          {"mobilenet_v2", MobileNetV2},
          {"mobilenet_v3_small", MobileNetV3Small},
          {"resnet18", ResNet18},
          {"resnet50", ResNet50},
          {"ssd_mobilenet_v2", SsdMobileNetV2},
          {"unet", UNet},
          {"vgg16", Vgg16},
          {"yolox_nano", YoloxNano}};
}

// The network whose weights start that one.
inline std::string BackboneOf(const pb::Model::Zoo& zoo) {
  const std::string& name = zoo.name();
  if (name == "mask_rcnn")
    return absl::AsciiStrToLower(pb::Model::Zoo::Backbone_Name(zoo.backbone()));
  if (name == "efficientdet_lite0") return "efficientnet_lite0";
  return name == "ssd_mobilenet_v2" ? "mobilenet_v2" : name;
}

// The outputs of features.0 to features.17.
Values MobileNetV2Features(ModelBuilder& b, ZooOptions options);
// The outputs of layer1 to layer4.
Values ResNet18Features(ModelBuilder& b, ZooOptions options);
Values ResNet50Features(ModelBuilder& b, ZooOptions options);
// The outputs of blocks.0 to blocks.6.
Values EfficientNetLite0Features(ModelBuilder& b, ZooOptions options);

// `x` at the size of `like`, by its nearest pixels.
ValueId EnlargedLike(ModelBuilder& b, ValueId x, ValueId like);

// A convolution that keeps the size at stride 1, and its batch norm, as two layers.
struct ConvNorm {
  int64_t filters;
  int kernel = 1, stride = 1;
  bool depthwise = false;
  double epsilon = 1e-5, momentum = 0.1;

  ValueId Add(ModelBuilder& b, const std::string& conv, const std::string& norm, ValueId x) const {
    x = b.Layer(conv).Conv(x, {.filters = filters,
                               .window = SquareWindow(kernel, stride, kernel / 2),
                               .groups = depthwise ? static_cast<int>(filters) : 1,
                               .init = WeightInit::kHeFanOut});
    return b.Layer(norm).BatchNorm(x, "", epsilon, momentum);
  }
  // As the layers "<name>.0" and "<name>.1".
  ValueId Add(ModelBuilder& b, const std::string& name, ValueId x) const {
    return Add(b, name + ".0", name + ".1", x);
  }
};

}  // namespace octavo
