#include "orchestrator/run/metrics_log.h"

#include <fstream>
#include <utility>

#include "absl/time/clock.h"
#include "formats/events.h"
#include "formats/scores.h"

namespace octavo {
namespace {

constexpr char kSpeedTag[] = "train/samples_per_second", kRangesTag[] = "ranges/";

double Now() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

bool IsBefore(const Json& line, const pb::Progress& progress) {
  const auto whole = [&](const char* key) {
    return line.contains(key) && line[key].is_number_integer();
  };
  if (!whole("step") || !whole("stage")) return false;  // Cut short by a crash.
  if (line.contains("validation") && !line["validation"].is_object()) return false;
  return line["step"] <= progress.step() && line["stage"] < StagesBegun(progress);
}

}  // namespace

absl::StatusOr<MetricsLog> MetricsLog::Open(const RunFolder& folder, const pb::Progress& progress) {
  MetricsLog log(folder);
  log.events_ = FirstEventRecord(Now());
  std::map<int64_t, Scalars> earlier;
  const std::vector<Path> files = folder.EventsFiles();
  for (const Path& path : files) {
    ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
    earlier.merge(ReadScalars(file.bytes()));
  }
  std::ifstream old(folder.metrics());
  for (std::string text; std::getline(old, text);) {
    const Json line = ParseJsonOrNull(text);
    if (!IsBefore(line, progress)) continue;
    Scalars kept = std::exchange(earlier[line["step"].get<int64_t>()], {});
    std::erase_if(kept, [](const auto& entry) {
      return entry.first != kSpeedTag && !entry.first.starts_with(kRangesTag);
    });
    log.Add(line, std::move(kept));
  }
  RETURN_IF_ERROR(WriteFile(folder.metrics(), std::exchange(log.lines_, "")));
  RETURN_IF_ERROR(WriteFile(log.events(), std::exchange(log.events_, "")));
  for (const Path& path : files) {
    if (path != log.events()) RETURN_IF_ERROR(RemoveFile(path));
  }
  return log;
}

Json MetricsLog::Add(const StepRecord& record) {
  Json line = {{"step", record.step},
               {"stage", record.stage},
               {"epoch", record.epoch},
               {"loss", record.loss},
               {"learning_rate", record.learning_rate}};
  if (record.validation) line["validation"] = ToJson(*record.validation);
  Scalars scalars;
  if (record.samples_per_second > 0) scalars[kSpeedTag] = record.samples_per_second;
  for (const auto& [name, range] : record.ranges) {
    scalars[kRangesTag + name + "/low"] = range.values<float>()[0];
    scalars[kRangesTag + name + "/high"] = range.values<float>()[1];
  }
  Add(line, std::move(scalars));
  return line;
}

void MetricsLog::Add(const Json& line, Scalars scalars) {
  lines_ += JsonText(line);
  const auto take = [&](const std::string& tag, const Json& value) {
    if (value.is_number() && std::isfinite(value.get<double>())) scalars[tag] = value.get<double>();
  };
  for (const char* key : {"loss", "learning_rate"})
    take(std::string("train/") + key, line.value(key, Json()));
  if (line.contains("validation")) {
    for (const auto& [name, value] : Figures(ScoreFromJson(line["validation"])))
      take("validation/" + name, value);
    take("validation/skipped", line["validation"].value("skipped", Json()));
  }
  events_ += ScalarsRecord(Now(), line["step"].get<int64_t>(), scalars);
}

absl::Status MetricsLog::Flush() {
  RETURN_IF_ERROR(AppendToFile(folder_->metrics(), std::exchange(lines_, "")));
  return AppendToFile(events(), std::exchange(events_, ""));
}

}  // namespace octavo
