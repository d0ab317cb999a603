#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_join.h"
#include "data/loader.h"
#include "data/pipeline.h"
#include "data/tables/csv_reader.h"
#include "support/testing.h"

namespace octavo {
namespace {

class CsvTest : public ::testing::Test {
 protected:
  absl::StatusOr<DatasetPtr> Open(const std::string& text, const DataContext& context = {}) {
    spec_.set_path(folder_.Write("t.csv", text));
    spec_.clear_label();
    spec_.add_label("y");
    return OpenCsv(spec_, context);
  }

  // "1 2.5 cat|...", or the error.
  std::string Rows(const std::string& text) {
    const absl::StatusOr<DatasetPtr> opened = Open(text);
    if (!opened.ok()) return ErrorOf(opened);
    const Dataset& set = **opened;
    std::vector<std::string> rows;
    for (int64_t i = 0; i < set.size(); ++i) {
      Tensor values(*set.facts().array);
      Must(set.Read(i, values.data()));
      rows.push_back(absl::StrJoin(values.values<double>(), " ") + " " +
                     set.facts().classes[static_cast<size_t>(set.Label(i))]);
    }
    return absl::StrJoin(rows, "|");
  }

  TempFolder folder_;
  pb::Source::Csv spec_;
};

TEST_F(CsvTest, FilesAsPeopleSaveThemGiveTheCleanFilesRows) {
  const std::string clean = "a,b,y\n1,2.5,cat\n-3,400,dog\n";
  const uint64_t fingerprint = Must(Open(clean))->facts().fingerprint;
  for (const char* text :
       {"\xEF\xBB\xBF\"a\",b,y\r\n1,2.5,cat\r\n-3,400,dog", "a,b,y\r1,2.5,cat\r-3,4e2,dog\r",
        "\"a\",\"b\",\"y\"\n\"1\",\"2,5\",\"cat\"\n\"-3\",\"400\",\"dog\"\n",
        "a;b;y\n1;2,5;cat\n-3;400,0;dog\n", "a\tb\ty\n1\t2,5\tcat\n-3\t400\tdog\n",
        "a , b , y\n +1 , 2.5 , cat \n\u22123,\u00A0400, \"dog\"\n",
        "\n\na,b,y\n\n1,2.5,cat\n,,\n  \n-3,400,dog\n\n",
        "Pets, 2024\n\na;b;y\n1;2,5;cat\n-3;400;dog\n",
        "y,,\nExported 1 May,,\na,b,y\n1,2.5,cat\n-3,400,dog\n",
        "sep=;\nA;B;Y\nTRUE;2.5;cat\n-3;400;dog\n", ",a,b,y\n0,1,2.5,cat\n1,-3,400,dog\n",
        "Unnamed: 0,a,b,y,\n0,1,2.5,cat,\n1,-3,400,dog,\n"}) {
    EXPECT_EQ(Rows(text), "1 2.5 cat|-3 400 dog") << text;
    EXPECT_EQ(Must(Open(text))->facts().fingerprint, fingerprint) << text;
  }
}

TEST_F(CsvTest, FaultsAreNamedWithTheirPlace) {
  using std::string_literals::operator""s;
  const std::pair<std::string, const char*> cases[] = {
      {"a,b,y\n1,2,\"c\r\nd\"\r\n\r\n1,,c\n", "t.csv:5: column 2 (b) is empty"},
      {"a,b,y\n1,NaN,c\n", "t.csv:2: column 2 (b) is 'NaN'"},
      {"a,b,y\n1,1e99,c\n", "'1e99'"},
      {"a,b,y\n1,2,c\n1,2,\n", "t.csv:3: column 3 (y) is empty"},
      {"a,b,y\n1,2,c\n1,2,NA\n",
       "t.csv:3: column 3 (y) is 'NA', which is how programs write a missing"},
      {"a,b,y\n1,\"big,c\n2,x,c\n3,5 inch\",d\n", "t.csv:2: quotes make one row of lines 2 to 4"},
      {"a,b,y\n1,12 kg,c\n2,14 kg,d\n", "not a plain number"},
      {"a,b,y\n1,2,5,c\n", "t.csv:2: this row has 4 cells"},
      {"a,b,y\n1,2,c\n1,2,\"c\n3,4,d\n", "t.csv:3: a quote"},
      {"a\tb\ty\n1,234\t2\tc\n", "decimals or thousands"},
      {"a;b;y\n1.234;2,5;c\n", "with a point and with a comma"},
      {"a,a,y\n1,2,c\n", "2 columns are called 'a'"},
      {"a,b,z\n1,2,c\n", "no column is called 'y'"},
      {"1,2,c\n3,4,d\n", "holds numbers, not names"},
      {"a,b,y\n1,2,caf\xE9\n", "CSV UTF-8"},
      {"\xFF\xFEy\0,\0"s, "UTF-16"},
      {"a,b,y\n", "no rows"},
      {"a,,b,y\n1,2,3,c\n", "column 2 () is '2', which is under no name"},
      {"\n", "is empty"}};
  for (const auto& [text, message] : cases) EXPECT_THAT(Rows(text), HasSubstr(message));
}

TEST_F(CsvTest, TheJobCanSettleWhatIsAmbiguousOrMissing) {
  spec_.set_decimal(pb::Source::Csv::COMMA);
  spec_.mutable_fill()->set_value(-1);
  spec_.add_ignore("note");
  EXPECT_EQ(Rows("a\tnote\ty\n1,250\tx\t3.0\nNA\t\t3\n"), "1.25 3|-1 3");
}

TEST_F(CsvTest, FillingNeverReplacesAValue) {
  spec_.mutable_fill()->set_value(0);
  EXPECT_EQ(Rows("a,y\n1,c\n#DIV/0!,c\n"), "1 c|0 c");
  EXPECT_THAT(Rows("a,y\n1,c\n\"1,019.77\",c\n"), HasSubstr("thousands separators"));
}

TEST_F(CsvTest, WhatIsLegalButLikelyAMistakeGetsANotice) {
  spec_.add_ignore("b");
  EXPECT_THAT(Must(Open("a,b,y\n1,,0\n2,,1\n3,,other\n"))->facts().notices,
              ElementsAre(HasSubstr("other counts as a class")));
  EXPECT_THAT(Must(Open("a,b,y\n1,\"one,\ntwo\",c\n"))->facts().notices, ElementsAre());
}

TEST_F(CsvTest, TextBecomesOneFeatureForEachValueAndYesIsOne) {
  EXPECT_EQ(Rows("a,b,y\nred,Yes,c\nblue,NO,c\nRed,TRUE,d\n"), "0 1 1 c|1 0 0 c|0 1 1 d");
  spec_.add_categories("a");
  EXPECT_EQ(Rows("a,y\n7,c\n9,c\n7.0,d\n"), "1 0 c|0 1 c|1 0 d");
}

TEST_F(CsvTest, AValueThatTrainingNeverSawIsRefusedUnlessItIsFilled) {
  const pb::Preprocessing known = Must(Open("a,y\nred,c\nblue,d\n"))->facts().table;
  EXPECT_THAT(ErrorOf(Open("a,y\nred,c\npink,d\n", {.known = known})),
              HasSubstr("'pink', which is none of its values in training (blue and red)"));
  spec_.mutable_fill()->set_value(0);
  EXPECT_EQ(ErrorOf(Open("a,y\nred,c\npink,d\n", {.known = known})), "ok");
}

TEST_F(CsvTest, SpellingsOfOneClassAreOneClass) {
  EXPECT_THAT(Must(Open("a,y\n1,caf\u00E9\n2,cafe\u0301\n3,tea\n"))->facts().classes,
              ElementsAre("caf\u00E9", "tea"));
  EXPECT_THAT(Must(Open("a,y\n1,TRUE\n2,False\n3,true\n4,FALSE\n"))->facts().classes,
              ElementsAre("False", "true"));
  EXPECT_THAT(Must(Open("a,y\n1,Yes\n2,Partial\n3,No\n"))->facts().classes,
              ElementsAre("No", "Partial", "Yes"));
  EXPECT_THAT(Must(Open("a,y\n1,NA\n2,EU\n", {.classes = {"EU", "NA"}}))->facts().classes,
              ElementsAre("EU", "NA"));
}

TEST_F(CsvTest, ANamedEncodingIsConverted) {
  using std::string_literals::operator""s;
  spec_.set_encoding("cp1252");
  EXPECT_EQ(Rows("a,y\n1,caf\xE9\n"), "1 caf\u00E9");
  spec_.set_encoding("utf-16");
  EXPECT_EQ(Rows("\xFF\xFE"
                 "a\0,\0y\0\n\0"
                 "1\0,\0c\0"s),
            "1 c");
  spec_.set_encoding("ascii");
  EXPECT_THAT(Rows("a,y\n1,caf\xE9\n"), HasSubstr("byte 10 is not ascii text"));
  spec_.set_encoding("morse");
  EXPECT_THAT(Rows("a,y\n1,c\n"), HasSubstr("no encoding"));
}

TEST_F(CsvTest, ARowThatBreaksDuringARunIsNotMerelyBroken) {
  const DatasetPtr set = Must(Open("a,y\n1,c\n?,d\n", {.skip = true}));
  std::ofstream(folder_ / "t.csv", std::ios::in) << "a,y\n?";
  Tensor value({DType::kFloat64, {1}});
  EXPECT_TRUE(absl::IsDataLoss(set->Read(0, value.data())));
  EXPECT_TRUE(absl::IsInvalidArgument(set->Read(1, value.data())));
}

TEST_F(CsvTest, ClassesAreSortedByValueOnlyIfAllAreIntegers) {
  EXPECT_THAT(Must(Open("a,y\n1,10\n1,-2\n1,9.0\n"))->facts().classes,
              ElementsAre("-2", "9", "10"));
  EXPECT_THAT(Must(Open("a,y\n1,10\n1,b\n1,9\n1,C\n"))->facts().classes,
              ElementsAre("10", "9", "C", "b"));
}

TEST_F(CsvTest, AnotherRankReadsByTheLeadersIndexAndNoticesAnotherFile) {
  const DataContext context = {.key = "k"};
  Must(Open("a,y\n1,c\n2,d\n", context));
  const DatasetPtr other = Must(Open("a,y\n1,x\n3,x\n", context));
  EXPECT_THAT(other->facts().classes, ElementsAre("c", "d"));
  Tensor value({DType::kFloat64, {1}});
  EXPECT_TRUE(other->Read(0, value.data()).ok());
  EXPECT_TRUE(absl::IsDataLoss(other->Read(1, value.data())));
  EXPECT_THAT(ErrorOf(Open("a,y\n1,c\n", context)), HasSubstr("not the same here"));
}

TEST_F(CsvTest, TheCacheStaysWithinItsBudgetAndChangesNothing) {
  std::string text = "a,y\n";
  for (int i = 0; i < 500; ++i) absl::StrAppend(&text, i, ",0\n");
  const auto budget = std::make_shared<std::atomic<int64_t>>(5000);
  const SourcePtr source =
      Must(NewSource(Must(Open(text)), {.input = {1}, .classes = {"0"}, .budget = budget}));
  Loader loader(source, {.batch = 500, .count = 500, .end_step = 6, .shuffle_seed = 1}, 8);
  for (int epoch = 0; epoch < 6; ++epoch) {
    const std::span<const float> values = Must(loader.Next())->samples().values<float>();
    EXPECT_EQ(std::set(values.begin(), values.end()).size(), 500);
  }
  EXPECT_THAT(budget->load(), ::testing::AllOf(::testing::Ge(0), ::testing::Lt(100)));
}

TEST(CsvReaderTest, SplitsCsvSpectrumAsItsJsonSays) {
  const char* data = std::getenv("OCTAVO_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "needs OCTAVO_TEST_DATA";
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(Path(data) / "csv-spectrum/csvs")) {
    const InputFile file = Must(InputFile::Open(entry));
    CsvReader reader(file, ',');
    ASSERT_TRUE(Must(reader.Next()));
    const std::vector<std::string> header = reader.cells();
    nlohmann::json records;
    for (std::string text; Must(reader.Next());) {
      nlohmann::json& record = records.emplace_back();
      for (size_t i = 0; i < reader.cells().size(); ++i) record[header.at(i)] = reader.cells()[i];
      Must(file.Read(reader.begin(), reader.end() - reader.begin(), text));
      EXPECT_EQ(SplitCsvRow(text, ','), reader.cells());
    }
    const Path expected =
        Path(data) / "csv-spectrum/json" / entry.path().filename().replace_extension(".json");
    EXPECT_EQ(records, nlohmann::json::parse(Must(ReadFile(expected, 1 << 20)))) << entry;
    ++files;
  }
  EXPECT_EQ(files, 11);
}

}  // namespace

}  // namespace octavo
