#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "orchestrator/job/load.h"
#include "orchestrator/job/writer.h"
#include "support/testing.h"

namespace octavo {
namespace {

constexpr char kJob[] = R"(data:
  train: {idx: {images: a/images, labels: /labels}}
model:
  input: [8, 8, 1]
  layers:
    - conv: {filters: 2, kernel: 3}
    - flatten
    - dense: {units: 2}
train:
  batch: 100
  stages:
    - {mode: float, epochs: 1, learning_rate: 0.001}
)";

class JobTest : public ::testing::Test {
 protected:
  absl::StatusOr<Job> Load(const std::string& text, std::vector<std::string> sets = {}) {
    return LoadJob(folder_.Write("job.yaml", text), {.assignments = std::move(sets)});
  }
  static std::string With(const std::string& from, const std::string& to) {
    return absl::StrReplaceAll(kJob, {{from, to}});
  }
  std::string Error(const std::string& text, std::vector<std::string> sets = {}) {
    return absl::StrReplaceAll(ErrorOf(Load(text, std::move(sets))),
                               {{(folder_ / "").string(), ""}});
  }
  std::string Yaml(const std::string& text, std::vector<std::string> sets = {}) {
    return JobYaml(Must(Load(text, std::move(sets))).spec);
  }

  TempFolder folder_;
};

TEST_F(JobTest, AllProblemsComeAtOnceWithLineKeyAndCure) {
  const std::string text = absl::StrReplaceAll(
      kJob,
      {{"batch", "bacth"}, {"filters: 2", "filters: two"}, {"float", "flaot"}, {"0.001", "-1"}});
  EXPECT_THAT(
      std::vector<std::string>(absl::StrSplit(Error(text), '\n')),
      ElementsAre("job.yaml:6: model.layers.0.conv.filters is 'two', but must be a whole number.",
                  "job.yaml:10: train.bacth is not a key. Did you mean 'batch'?",
                  "job.yaml:12: train.stages.0.mode is 'flaot', which is not a choice. Did you "
                  "mean 'float'?",
                  "job.yaml:12: train.stages.0.learning_rate is '-1', but must be at least 0."));
}

TEST_F(JobTest, ImpossibleValuesAreExplained) {
  EXPECT_THAT(Error(kJob, {"train.micro_batch=16"}),
              AllOf(HasSubstr("job.yaml:10:"), HasSubstr("96 or 112"), HasSubstr("10 or 20")));
  EXPECT_THAT(Error(With("    - flatten\n", "")),
              HasSubstr("job.yaml:7: model.layers.1 (dense_1): it needs a vector"));
  EXPECT_THAT(Error(With("kernel: 3", "kernel: 9, padding: valid")), HasSubstr("does not fit"));
  EXPECT_THAT(Error(With("kernel: 3", "kernel: 3, groups: 2")), HasSubstr("must divide"));
  EXPECT_THAT(Error(With("units: 2", "units: 2, from: flaten_1")),
              HasSubstr("Did you mean 'flatten_1'?"));
  EXPECT_THAT(Error(With("epochs: 1", "epochs: 1, steps: 2")),
              HasSubstr("cannot stand beside 'epochs'"));
  EXPECT_THAT(Error(With("epochs: 1, ", "")), HasSubstr("has no length"));
  EXPECT_THAT(Error(With("batch: 100", "batch: 1\n  batch: 2")),
              HasSubstr("job.yaml:11: train.batch is given twice"));
  EXPECT_THAT(Error(With("0.001", ".nan")), HasSubstr("must be a number"));
  EXPECT_THAT(Error(With("100", "1.5")), HasSubstr("whole number"));
  EXPECT_THAT(Error(With("  batch", "\tbatch")), HasSubstr("not tabs"));
  EXPECT_THAT(Error(With("batch: ", "batch:\u00A0")), HasSubstr("non-breaking space"));
  EXPECT_THAT(Error(""), HasSubstr("job.yaml:1: data is missing"));
  EXPECT_THAT(Error(kJob, {"model.input=[]"}), HasSubstr("model.input is missing"));
  EXPECT_THAT(Error(kJob, {"model=null"}), HasSubstr("model is missing"));
}

TEST_F(JobTest, SpellingsOfOneJobAgree) {
  const std::string plain = Yaml(kJob);
  for (const char* number : {"1e-3", "1E-3", ".001", "+1.0e-03"})
    EXPECT_EQ(Yaml(With("0.001", number)), plain);
  EXPECT_EQ(Yaml(With("100", "1e2")), plain);
  EXPECT_EQ(Yaml(With("- flatten", "- flatten:")), plain);
  EXPECT_EQ(Yaml("\xEF\xBB\xBF---\r\n" + With("\n", "\r\n") + "...\r\n"), plain);
  EXPECT_EQ(Yaml(With("\n", "\r")), plain);
  EXPECT_EQ(Yaml(plain), plain);
}

TEST_F(JobTest, OwnKeysWinOverMergedOnesAndEarlierOverLater) {
  const Job job = Must(
      Load(With("- {mode: float", "- &a {mode: float") +
           "    - &b {<<: *a, mode: qat, learning_rate: 2}\n    - {<<: [*b, *a], epochs: 3}\n"));
  const pb::Stage& last = job.spec.train().stages(2);
  EXPECT_EQ(last.mode(), pb::Stage::QAT);
  EXPECT_EQ(last.learning_rate(), 2);
  EXPECT_EQ(last.epochs(), 3);
}

TEST_F(JobTest, ExpansionAndNestingHaveLimits) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i) {
    absl::StrAppend(
        &bomb, "a", i, ": &a", i,
        absl::StrReplaceAll(" [@, @, @, @, @, @, @, @]\n", {{"@", absl::StrCat("*a", i - 1)}}));
  }
  EXPECT_THAT(Error(bomb), HasSubstr("aliases expanded"));
  EXPECT_THAT(Error("a: &a [*a]"), HasSubstr("nest more than"));
  EXPECT_THAT(Error("a: " + std::string(100000, '[')), HasSubstr("nest more than"));
}

TEST_F(JobTest, PathsStartFromTheFileOrFromTheWorkingFolder) {
  const Job job = Must(Load(kJob, {"data.train.idx.labels=b"}));
  EXPECT_EQ(job.spec.data().train().idx().images(), folder_ / "a/images");
  EXPECT_EQ(job.spec.data().train().idx().labels(), std::filesystem::current_path() / "b");
}

TEST_F(JobTest, SetReplacesAppendsAndRemoves) {
  EXPECT_EQ(Yaml(kJob, {"train.stages.0.steps=20"}), Yaml(With("epochs: 1", "steps: 20")));
  EXPECT_EQ(Yaml(kJob, {"train.stages.+={mode: ptq}", "train.\"stages\".0=null"}),
            Yaml(kJob, {"train.stages=[{mode: ptq}]"}));
  EXPECT_FALSE(Must(Load(kJob, {"data.train.synthetic.samples=5"})).spec.data().train().has_idx());
  EXPECT_EQ(Yaml(kJob, {"data.validation.limit=null"}), Yaml(kJob));
}

TEST_F(JobTest, ABadSetIsNamed) {
  EXPECT_EQ(Error(kJob, {"sed=1"}), "--set sed=1: sed is not a key. Did you mean 'seed'?");
  EXPECT_THAT(Error(kJob, {"train.stages.1.steps=1"}), HasSubstr("the list has 1 item"));
  EXPECT_THAT(Error(kJob, {"train.stages.0.warmup_steps=1"}), HasSubstr("under 'schedule'"));
  EXPECT_THAT(Error(kJob, {"seed.x=1"}), HasSubstr("no keys under it"));
  EXPECT_THAT(Error(kJob, {"seed"}), HasSubstr("KEY=VALUE"));
}

TEST_F(JobTest, ACommaOutsideBracketsIsAnError) {
  for (const char* text : {",", "{seed: 1},", "seed: 1\n---\n,"})
    EXPECT_THAT(Error(text), HasSubstr("a stray comma"));
  EXPECT_THAT(Error(kJob, {"model.input=[1],[2]"}), HasSubstr("a stray comma"));
}

TEST_F(JobTest, OddNamesSurviveBeingWrittenBack) {
  const std::string text =
      Yaml(kJob, {R"(model.classes=["null", "a: b", "#", "1e3", " é", "<<", "~"])"});
  EXPECT_THAT(Must(Load(text)).spec.model().classes().names(),
              ElementsAre("null", "a: b", "#", "1e3", " é", "<<", "~"));
  EXPECT_THAT(Error(kJob, {"name=caf\xE9"}), HasSubstr("UTF-8"));
}

}  // namespace
}  // namespace octavo
