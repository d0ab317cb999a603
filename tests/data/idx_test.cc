#include <zlib.h>

#include "data/pipeline.h"
#include "support/testing.h"

namespace octavo {
namespace {

using std::string_literals::operator""s;

class IdxTest : public ::testing::Test {
 protected:
  absl::StatusOr<DatasetPtr> Open(const std::string& images, const std::string& labels,
                                  Shape input = {1, 2, 1}) {
    spec_.mutable_idx()->set_images(folder_.Write("images", images));
    spec_.mutable_idx()->set_labels(folder_.Write("labels", labels));
    return OpenDataset(spec_, {"data.train", std::move(input)});
  }

  std::string Gzipped(const std::string& bytes) {
    gzFile file = gzopen((folder_ / "z").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return Must(ReadFile(folder_ / "z", 1000));
  }

  // The pixels and the class, for a model with these classes or with the data's own; or the error.
  static std::string Sample(const DatasetPtr& set, int64_t index,
                            std::vector<std::string> classes = {}) {
    if (classes.empty()) classes = set->facts().classes;
    const absl::StatusOr<SourcePtr> source =
        NewSource(set, {.input = set->facts().array->shape, .classes = classes});
    if (!source.ok()) return ErrorOf(source);
    std::string pixels(2, ' ');
    int32_t label = -1;
    Must((*source)->Read(index, 0, pixels.data(), reinterpret_cast<char*>(&label)));
    return pixels + classes[label];
  }

  const std::string images_ = "\0\0\x08\x03\0\0\0\x04\0\0\0\x01\0\0\0\x02"s + "abcdefgh";
  const std::string labels_ = "\0\0\x08\x01\0\0\0\x04\xC8\x09\x0A\x09"s;
  TempFolder folder_;
  pb::Source spec_;
};

TEST_F(IdxTest, ClassesAreSortedByValue) {
  const DatasetPtr source = Must(Open(images_, labels_));
  EXPECT_THAT(source->facts().classes, ElementsAre("9", "10", "200"));
  EXPECT_EQ(Sample(source, 2), "ef10");
}

TEST_F(IdxTest, TheFingerprintFollowsContentNotCompression) {
  const uint64_t plain = Must(Open(images_, labels_))->facts().fingerprint;
  EXPECT_EQ(Must(Open(Gzipped(images_), Gzipped(labels_)))->facts().fingerprint, plain);
  EXPECT_NE(Must(Open(images_.substr(0, 23) + "x", labels_))->facts().fingerprint, plain);
}

TEST_F(IdxTest, EveryTruncationIsAnErrorThatNamesTheKey) {
  for (const std::string& whole : {images_, Gzipped(images_)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THAT(ErrorOf(Open(whole.substr(0, size), labels_)),
                  HasSubstr("data.train.idx.images: "))
          << size;
    }
  }
}

TEST_F(IdxTest, MixUpsAreExplained) {
  EXPECT_THAT(ErrorOf(Open(labels_, images_)), HasSubstr("swapped"));
  EXPECT_THAT(ErrorOf(Open(images_, "\0\0\x08\x01\0\0\0\x01x"s)),
              HasSubstr("4 images but 1 label"));
  EXPECT_THAT(ErrorOf(Open(images_, labels_, {3})), HasSubstr("[1, 2, 1], but model.input is [3]"));
  EXPECT_THAT(ErrorOf(Open("\0\0\x08\x02\x7F\0\0\0\x7F\0\0\0"s, labels_)),
              HasSubstr("past the limit"));
}

TEST_F(IdxTest, LimitTakesAnEvenSpread) {
  spec_.set_limit(2);
  const DatasetPtr source = Must(Open(images_, labels_));
  EXPECT_EQ(source->size(), 2);
  EXPECT_THAT(Sample(source, 0), ::testing::AnyOf("ab200", "cd9"));
  EXPECT_THAT(Sample(source, 1), ::testing::AnyOf("ef10", "gh9"));
}

TEST_F(IdxTest, LimitDoesNotFallInStepWithLabelsThatTakeTurns) {
  std::string labels = "\0\0\x08\x01\0\0\0\x78"s;
  for (int i = 0; i < 120; ++i) labels += static_cast<char>(i % 3);
  spec_.set_limit(40);
  const DatasetPtr source =
      Must(Open("\0\0\x08\x02\0\0\0\x78\0\0\0\x02"s + std::string(240, 'x'), labels, {2}));
  std::set<std::string> seen;
  for (int i = 0; i < 40; ++i) seen.insert(Sample(source, i));
  EXPECT_EQ(seen.size(), 3);
}

TEST_F(IdxTest, LabelsAreMappedToTheModelsClassesByName) {
  const DatasetPtr source = Must(Open(images_, labels_));
  EXPECT_EQ(Sample(source, 1, {"200", "7", "10", "9"}), "cd9");
  EXPECT_THAT(Sample(source, 0, {"9", "10"}), HasSubstr("the model lacks: 200"));
}

TEST_F(IdxTest, NumericLabelsCountThroughAListOfNames) {
  const DatasetPtr source = Must(Open(images_, "\0\0\x08\x01\0\0\0\x04\x02\0\0\0"s));
  EXPECT_EQ(Sample(source, 0, {"shirt", "bag", "boot"}), "abboot");
  EXPECT_THAT(Sample(source, 0, {"shirt", "bag"}), HasSubstr("count from 0"));
}

}  // namespace
}  // namespace octavo
