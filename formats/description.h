// The JSON file beside an exported model.
#pragma once

#include "base/files.h"
#include "formats/exported.h"
#include "formats/json.h"
#include "graph/ir/model_graph.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

Json DescribeExport(const pb::Manifest& manifest, const ModelGraph& model,
                    const Exported& exported);

// As the text of that file. Its arguments must outlive it.
Describer DescriberOf(const pb::Manifest& manifest, const ModelGraph& model);

// An output's own name, or else "output", with its number if there are several.
std::string PlainNameOfOutput(const ModelGraph& model, size_t index);

// The keys `resize` and `letterbox`: the job's own, or else those of its weights.
pb::Data FramingOf(const pb::Manifest& manifest);

// How samples become the model's input, as the description has it.
Json DescribePreprocessing(const pb::Manifest& manifest);

// Where the description of the model at `path` goes.
Path DescriptionPath(Path path);

// Null unless the file is a description that octavo wrote.
Json ReadDescription(const Path& path);

// The extension of the quantized model that octavo has described there; else empty.
std::string DescribedExtension(const Path& description);

// Refuses a model's path if its description would replace a file that octavo did not write.
absl::Status CheckDescriptionIsFree(const Path& path);
// Refuses it if its description would replace that of another model, as m.onnx would m.tflite's.
absl::Status CheckDescribesNoOther(const Path& path);

}  // namespace octavo
