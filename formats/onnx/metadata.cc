#include "formats/onnx/metadata.h"

#include "onnx.pb.h"

namespace octavo {

// Messages that follow one another read as one.
void AddDescription(const Describer& describe, Exported& model) {
  onnx::ModelProto more;
  onnx::StringStringEntryProto& entry = *more.add_metadata_props();
  entry.set_key(kDescriptionKey);
  entry.set_value(describe(model));
  model.bytes += more.SerializeAsString();
}

}  // namespace octavo
