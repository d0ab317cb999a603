// libFuzzer's entry. $OCTAVO_FUZZ names the reader; scripts/fuzz.sh sets it.
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "data/pipeline.h"
#include "formats/checkpoint.h"
#include "formats/onnx/import/import.h"
#include "formats/weights/safetensors.h"
#include "graph/passes/lower.h"
#include "models/build_model.h"
#include "models/model.h"
#include "orchestrator/job/load.h"
#include "orchestrator/job/writer.h"
#include "quant/lowering.h"

namespace octavo {
namespace {

// A path that holds `bytes` until the next call with the same slot.
std::string FileOf(std::string_view bytes, int slot = 0) {
  static const int kFiles[] = {memfd_create("fuzz", 0), memfd_create("fuzz", 0)};
  OCTAVO_CHECK(ftruncate(kFiles[slot], 0) == 0 &&
               pwrite(kFiles[slot], bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return absl::StrCat("/proc/self/fd/", kFiles[slot]);
}

// The input holds one file twice, or two files with this between them.
std::pair<std::string, std::string> TwoFiles(std::string_view bytes) {
  constexpr std::string_view kBetween = "<next>";
  const size_t at = bytes.find(kBetween);
  return {FileOf(bytes.substr(0, at)),
          FileOf(at == std::string_view::npos ? bytes : bytes.substr(at + kBetween.size()), 1)};
}

void ReadEnds(const pb::Source& spec) {
  for (const DataContext& context :
       {DataContext{}, DataContext{.input = {3, 2, 1}, .regression = true, .skip = true}}) {
    const absl::StatusOr<DatasetPtr> set = OpenDataset(spec, context);
    if (!set.ok()) continue;
    const Dataset::Facts& facts = (*set)->facts();
    const absl::StatusOr<SourcePtr> source =
        NewSource(*set, {.input = context.input.empty() ? facts.array->shape : context.input,
                         .classes = facts.classes});
    if (!source.ok()) continue;
    Tensor sample((*source)->facts().sample), label((*source)->facts().label);
    for (const int64_t index : {int64_t{0}, facts.size - 1})
      (*source)->Read(index, 0, sample.data(), label.data()).IgnoreError();
  }
}

void FuzzIdx(std::string_view bytes) {
  const auto [images, labels] = TwoFiles(bytes);
  pb::Source spec;
  spec.mutable_idx()->set_images(images);
  spec.mutable_idx()->set_labels(labels);
  ReadEnds(spec);
}

void FuzzNpy(std::string_view bytes) {
  const auto [inputs, labels] = TwoFiles(bytes);
  pb::Source spec;
  spec.mutable_npy()->set_inputs(inputs);
  spec.mutable_npy()->set_labels(labels);
  ReadEnds(spec);
}

void FuzzCsv(std::string_view bytes) {
  pb::Source spec;
  spec.mutable_csv()->set_path(FileOf(bytes));
  spec.mutable_csv()->add_label(std::string("y"));
  if (bytes.size() % 2 == 0) spec.mutable_csv()->mutable_fill()->set_value(0);
  ReadEnds(spec);
}

void FuzzSafetensors(std::string_view bytes) {
  const absl::StatusOr<Safetensors> contents = ParseSafetensors(bytes);
  if (!contents.ok()) return;
  for (const auto& [name, entry] : contents->tensors)
    OCTAVO_CHECK(Tensor(entry.type, entry.bytes.data()).bytes() == entry.bytes);
  ReadCheckpoint(FileOf(bytes)).IgnoreError();
}

// A model that is accepted must also become a step.
void FuzzOnnx(std::string_view bytes) {
  constexpr int64_t kMostValues = 1 << 16;
  const absl::StatusOr<Pretrained> model = ImportOnnx(FileOf(bytes), {});
  if (!model.ok() || !BuildModel({}, 2, &*model->graph).ok()) return;
  for (const Value& value : model->graph->values()) {
    OCTAVO_CHECK(!value.persistent() || model->tensors.at(value.name).type() == value.type);
    if (value.type.elements() > kMostValues) return;
  }
  StepGraph step;
  const ValueId input = step.Named(Role::kInput, kModelInput,
                                   {DType::kFloat32, Batched(2, InputShape(*model->graph))});
  LowerQuantized({*model->graph, {}}, step, {input}, QuantizedUse::kTraining);
}

// A job that is accepted must also survive being written to its run folder.
void FuzzJob(std::string_view bytes) {
  const absl::StatusOr<Job> job = LoadJob(FileOf(bytes), {.assignments = {"plugins=null"}});
  if (!job.ok()) return;
  const absl::StatusOr<Job> again = LoadJob(FileOf(JobYaml(job->spec)), {});
  OCTAVO_CHECK(again.ok() && JobTree(again->spec) == JobTree(job->spec));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto kRead =
      std::map<std::string, void (*)(std::string_view)>{
          {"csv", FuzzCsv}, {"idx", FuzzIdx},   {"job", FuzzJob},
          {"npy", FuzzNpy}, {"onnx", FuzzOnnx}, {"safetensors", FuzzSafetensors}}
          .at(std::getenv("OCTAVO_FUZZ"));
  kRead({data, size});
  return 0;
}

}  // namespace octavo
