#include "placement/devices.h"

#include "placement/cluster.h"
#include "support/testing.h"

namespace octavo {
namespace {

using Reports = std::vector<pb::RankReport>;

// So many ranks on a host, each of which sees the GPUs named by the letters of `gpus`.
Reports On(const std::string& host, int ranks, const std::string& gpus) {
  pb::RankReport report;
  report.set_host(host);
  report.add_cores(0);
  report.set_shared_memory_bytes(int64_t{1} << 30);
  for (const char uuid : gpus) report.add_gpus()->set_uuid(std::string(1, uuid));
  return Reports(ranks, report);
}

Reports operator+(Reports a, const Reports& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::string Assigned(const pb::Cluster& cluster) {
  std::string letters;
  for (const pb::Gpu& gpu : cluster.gpus()) letters += gpu.uuid();
  return letters;
}

TEST(DevicesTest, TwoHostsOfFourGiveEachRankItsOwn) {
  const pb::Cluster cluster = Must(AssignDevices(On("x", 4, "abcd") + On("y", 4, "efgh"), {}));
  EXPECT_EQ(Assigned(cluster), "abcdefgh");
  EXPECT_FALSE(cluster.shares_gpus());
  EXPECT_THAT(cluster.warnings(), ElementsAre());
}

TEST(DevicesTest, UnevenHostsInAnyRankOrderShareTheWorkByGpu) {
  const pb::Cluster cluster =
      Must(AssignDevices(On("x", 1, "abc") + On("y", 1, "d") + On("x", 2, "abc"), {}));
  EXPECT_EQ(Assigned(cluster), "adbc");
  pb::Plan plan;
  ShareOut(cluster, 8, plan);
  for (const pb::Plan::Share& share : plan.shares()) EXPECT_EQ(share.count(), 2);
}

TEST(DevicesTest, RanksThatSeeOneKeepIt) {
  EXPECT_EQ(Assigned(Must(AssignDevices(On("x", 1, "b") + On("x", 1, "a"), {}))), "ba");
  EXPECT_EQ(Assigned(Must(AssignDevices(On("x", 1, "ab") + On("x", 1, "a"), {}))), "ba");
}

TEST(DevicesTest, MoreRanksThanCardsShareAndSaySo) {
  const pb::Cluster cluster = Must(AssignDevices(On("x", 5, "ab"), {}));
  EXPECT_EQ(Assigned(cluster), "ababa");
  EXPECT_TRUE(cluster.shares_gpus());
  EXPECT_THAT(cluster.warnings(),
              ElementsAre(AllOf(HasSubstr("5 ranks share 2 GPUs"), HasSubstr("-np 2"))));
}

TEST(DevicesTest, IdleCardsAreReported) {
  EXPECT_THAT(Must(AssignDevices(On("x", 1, "abcd"), {})).warnings(),
              ElementsAre(AllOf(HasSubstr("3 of the 4"), HasSubstr("-np 4"))));
}

TEST(DevicesTest, ARankWithoutOneIsNamedWithTheCountThatFits) {
  EXPECT_THAT(ErrorOf(AssignDevices(On("x", 2, "ab") + On("y", 1, ""), {})),
              AllOf(HasSubstr("Rank 2 on y"), HasSubstr("-np 2")));
}

TEST(DevicesTest, NoneAtAllMeansTheCpuUnlessTheJobInsists) {
  pb::Placement placement;
  EXPECT_THAT(Must(AssignDevices(On("x", 2, ""), placement)).warnings(), ElementsAre());
  placement.set_device(pb::Placement::GPU);
  EXPECT_THAT(Must(AssignDevices(On("x", 2, ""), placement)).warnings(),
              ElementsAre(HasSubstr("runs on the CPU")));
  placement.set_soft(false);
  EXPECT_THAT(ErrorOf(AssignDevices(On("x", 2, ""), placement)), HasSubstr("no GPU is usable"));
}

TEST(DevicesTest, TroublesomeHostsGetTheirCure) {
  EXPECT_THAT(HostWarnings({"6.1.0", 64 << 20}, true), ElementsAre(HasSubstr("--shm-size")));
  EXPECT_THAT(HostWarnings({"5.15.1-microsoft-standard-WSL2", 64 << 20}, false),
              ElementsAre(HasSubstr("WSL2")));
}

}  // namespace
}  // namespace octavo
