#include "graph/passes/differentiate.h"
#include "graph/passes/lower.h"
#include "placement/cluster.h"
#include "placement/memory_plan.h"
#include "placement/micro_batch.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

pb::RankReport Rank(const std::string& host, const std::vector<int>& cores, int host_cores) {
  pb::RankReport report;
  report.set_host(host);
  report.mutable_cores()->Add(cores.begin(), cores.end());
  report.set_host_cores(host_cores);
  report.set_host_memory_bytes(1000);
  return report;
}

TEST(ClusterTest, RanksShareTheCoresThatTheyHaveInCommon) {
  const pb::Cluster cluster = AssignThreads(
      {Rank("a", {0, 1, 2, 3}, 4), Rank("a", {0, 1, 2, 3}, 4), Rank("b", {0, 1, 2}, 3)});
  EXPECT_THAT(cluster.threads(), ElementsAre(2, 2, 3));
  EXPECT_TRUE(cluster.warnings().empty());
}

TEST(ClusterTest, BindingThatLeavesCoresIdleNamesTheFlag) {
  EXPECT_THAT(AssignThreads({Rank("a", {0}, 8), Rank("a", {1}, 8)}).warnings(),
              ElementsAre(AllOf(HasSubstr("6 of the 8 cores"), HasSubstr("--bind-to none"))));
  EXPECT_THAT(AssignThreads({Rank("a", {0, 4}, 8), Rank("a", {1, 5}, 8)}).warnings(),
              ElementsAre(HasSubstr("4 of the 8 cores")));
  EXPECT_TRUE(AssignThreads({Rank("a", {0}, 2), Rank("a", {1}, 2)}).warnings().empty());
}

TEST(ClusterTest, SharesCoverEachMicroBatchOnce) {
  for (int ranks = 1; ranks < 12; ++ranks) {
    pb::Plan plan;
    ShareOut(AssignThreads(std::vector(ranks, Rank("a", {0, 1, 2, 3}, 4))), 8, plan);
    int next = 0;
    for (const pb::Plan::Share& share : plan.shares()) {
      EXPECT_EQ(std::exchange(next, next + share.count()), share.first());
      EXPECT_LE(share.count(), CeilDivide(8, ranks));
    }
    EXPECT_EQ(next, 8);
  }
}

TEST(ClusterTest, IdleRanksAreReportedWithTheCure) {
  const pb::Cluster cluster = AssignThreads(std::vector(9, Rank("a", {0}, 1)));
  EXPECT_THAT(IdleWarning(cluster, 128, 16),
              AllOf(HasSubstr("1 of 9 ranks"), HasSubstr("micro_batch of 8")));
  EXPECT_EQ(IdleWarning(cluster, 128, 8), "");
}

TEST(ClusterTest, RanksOnOneHostShareItsMemory) {
  EXPECT_EQ(MemoryShortage(AssignThreads({Rank("a", {0}, 1), Rank("b", {0}, 1)}),
                           {{500, 100}, {500, 100}}),
            "");
  EXPECT_NE(MemoryShortage(AssignThreads({Rank("a", {0}, 1), Rank("a", {0}, 1)}),
                           {{500, 100}, {500, 100}}),
            "");
}

class MemoryPlanTest : public ::testing::Test {
 protected:
  MemoryPlanTest() {
    const ValueId x = step_.Named(Role::kInput, "x", {DType::kFloat32, {2, 64, 64, 3}});
    const ValueId y = LowerFloat(ModelFrom("{input: [64, 64, 3], zoo: resnet18}").graph, {step_},
                                 {x}, DType::kFloat32)[0];
    for (const auto& [parameter, gradient] :
         Differentiate(step_, y, y, step_.WithRole(Role::kParameter), DType::kFloat32)) {
      step_.AddOutput(gradient);
    }
    step_.EliminateDeadCode();
    plan_ = PlanMemory(step_);
  }

  StepGraph step_;
  pb::Plan plan_;
};

TEST_F(MemoryPlanTest, NoValueIsOverwrittenBeforeItsLastUseAndMemoryIsReused) {
  std::vector<ValueId> holder(plan_.stream_bytes() / kAlignment, step_.Find("x"));
  const auto blocks = [&](ValueId id) {
    const pb::Plan::Location& location = plan_.locations(id);
    if (location.space() != pb::Plan::STREAM) return std::span<ValueId>();
    return std::span(holder).subspan(location.offset() / kAlignment,
                                     CeilDivide(step_.type(id).bytes(), kAlignment));
  };
  int64_t written = 0;
  for (const int index : plan_.micro_batch()) {
    const Node& node = step_.nodes()[index];
    for (const ValueId id : node.outputs) {
      std::ranges::fill(blocks(id), id);
      written += std::ssize(blocks(id)) * kAlignment;
    }
    for (const ValueId id : node.inputs) {
      ASSERT_EQ(std::ranges::count(blocks(id), plan_.locations(id).owner()), std::ssize(blocks(id)))
          << node.layer;
    }
  }
  EXPECT_LT(plan_.stream_bytes(), written / 3);
}

TEST_F(MemoryPlanTest, BucketsAreReadyAllAlongTheBackwardPass) {
  ASSERT_GT(plan_.buckets_size(), 5);
  EXPECT_LT(plan_.buckets(0).ready(), plan_.micro_batch_size() / 2);
  for (int at = 0; at < plan_.micro_batch_size(); ++at) {
    for (const ValueId id : step_.nodes()[plan_.micro_batch(at)].outputs) {
      if (plan_.locations(id).space() != pb::Plan::ALLREDUCE) continue;
      const auto bucket = std::ranges::upper_bound(plan_.buckets(), plan_.locations(id).offset(),
                                                   {}, &pb::Plan::Bucket::end);
      EXPECT_GT(bucket->ready(), at);
    }
  }
}

}  // namespace
}  // namespace octavo
