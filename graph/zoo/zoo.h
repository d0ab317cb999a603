// Well-known networks, laid out and named as torchvision's.
#pragma once

#include <map>
#include <string>

#include "graph/builder.h"

namespace octavo {

// Adds a network to `b`, and returns its logits.
using ZooModel = ValueId (*)(ModelBuilder& b, int64_t classes);

ValueId MobileNetV2(ModelBuilder& b, int64_t classes);
ValueId ResNet18(ModelBuilder& b, int64_t classes);

inline std::map<std::string, ZooModel> Zoo() {
  return {{"mobilenet_v2", MobileNetV2}, {"resnet18", ResNet18}};
}

}  // namespace octavo
