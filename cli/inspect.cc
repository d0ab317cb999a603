#include <algorithm>

#include "base/text.h"
#include "cli/command.h"
#include "formats/description.h"
#include "formats/json.h"
#include "formats/scores.h"
#include "orchestrator/inputs.h"
#include "quant/widths.h"

namespace octavo {
namespace {

void AddTensors(const Workload& workload, Report& report) {
  std::vector<std::vector<std::string>> rows = {
      {"tensor", "shape", "range or sparsity", "checksum"}};
  report.json["ranges"] = Json::object();
  for (const auto& [name, tensor] : workload.checkpoint.tensors) {
    const std::string& checksum = workload.manifest().checksums().at(name);
    report.json["checksums"][name] = checksum;
    const ValueId id = workload.model.Find(name);
    const auto values = tensor.values<float>();
    std::string detail;
    if (IsRangeName(name)) {
      report.json["ranges"][name] = {values[0], values[1]};
      detail = absl::StrFormat("%.4g to %.4g", values[0], values[1]);
    } else if (id == kNone) {
      continue;
    } else if (tensor.shape().size() > 1) {
      const double sparsity = static_cast<double>(std::ranges::count(values, 0.0F)) /
                              static_cast<double>(values.size());
      report.json["sparsity"][name] = sparsity;
      detail = absl::StrFormat("%.1f%% zeros", 100 * sparsity);
    }
    const Layout layout = id == kNone ? Layout::kPlain : workload.model.layout(id);
    rows.push_back({name, ToString(ChannelsFirst(tensor.shape(), layout)), detail, checksum});
  }
  report.text += "\n" + Table(rows);
}

}  // namespace

absl::StatusOr<Report> InspectCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(const Workload workload, ReadCheckpointInput(flags.path, flags.changes));
  const pb::Manifest& manifest = workload.manifest();
  Report report = DescribeModel(workload);
  report.json.update({{"name", workload.spec().name()},
                      {"format_version", manifest.format_version()},
                      {"step", manifest.progress().step()},
                      {"quantized", manifest.quantized()},
                      {"target", workload.spec().target()},
                      {"classes", manifest.classes()},
                      {"preprocessing", DescribePreprocessing(manifest)},
                      {"plugins", manifest.plugins()},
                      {"tuned_kernels_failed", manifest.tuned_kernels_failed()},
                      {"stages", Json::array()}});
  AddTensors(workload, report);
  absl::StrAppendFormat(
      &report.text, "\n%s: %s model at step %d, %s. All checksums match.\n", workload.spec().name(),
      manifest.quantized() ? "an " + WidthsText(workload.quantized_model) : "a float",
      manifest.progress().step(),
      !workload.task->has_labels() ? "without labels"
      : manifest.classes().empty()
          ? "for a regression"
          : "with the classes " + Listed({manifest.classes().begin(), manifest.classes().end()}));
  if (manifest.tuned_kernels_failed())
    report.text += "A tuned GPU kernel failed its check, so the run went on without them.\n";
  for (const pb::StageResult& stage : manifest.progress().finished()) {
    report.json["stages"].push_back(ToJson(stage));
    absl::StrAppend(&report.text, "Finished: ", ModeName(stage.mode()), ", ",
                    Counted(stage.steps(), "step"),
                    stage.has_validation() ? ", " + ScoreText(stage.validation()) : "", "\n");
  }
  if (manifest.comparison().has_loss()) {
    report.json["comparison"] = ToJson(manifest.comparison());
    report.text += ComparisonText(manifest.comparison()) + "\n";
  }
  return report;
}

}  // namespace octavo
