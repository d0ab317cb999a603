// The nodes of an ONNX model that cannot be imported.
#pragma once

#include <vector>

#include "base/status.h"
#include "onnx.pb.h"

namespace octavo {

class Problems {
 public:
  // Unimplemented stands for an op that octavo lacks.
  void Add(const onnx::NodeProto& node, const absl::Status& cause);
  bool empty() const { return kinds_.empty(); }
  // Lists each op and cause once, with its count and its first node.
  absl::Status AsStatus() const;

 private:
  struct Kind {
    std::string op, cause, first_node;
    int64_t nodes = 0;
  };

  std::vector<Kind> kinds_;
  int64_t nodes_ = 0;
};

}  // namespace octavo
