#include "worker/staged_collective.h"

#include <vector>

namespace octavo {
namespace {

class StagedCollective final : public Collective {
 public:
  StagedCollective(Backend& device, std::unique_ptr<Collective> on_host)
      : queue_(device.NewQueue(Backend::QueueKind::kLane)), on_host_(std::move(on_host)) {}

  void Follow(Queue& queue) override { queue_->Follow(queue); }

  // Only notes the sum: fetching it here would keep the host from launching the rest of the step.
  void StartSum(int64_t* values, int64_t count) override {
    if (started_ == sums_.size()) sums_.emplace_back();
    Sum& sum = sums_[started_++];
    sum.device = values;
    sum.host.resize(count);
  }

  void Poll() override {}

  void Join(Queue& queue) override {
    const std::span sums(sums_.data(), std::exchange(started_, 0));
    for (Sum& sum : sums) {
      queue_->Download(sum.host.data(), sum.device, sum.bytes());
      status_.Update(queue_->Finish());
      on_host_->StartSum(sum.host.data(), std::ssize(sum.host));
    }
    on_host_->Join(*queue_);
    status_.Update(on_host_->Wait());
    for (const Sum& sum : sums) queue_->Upload(sum.device, sum.host.data(), sum.bytes());
    queue.Follow(*queue_);
  }

  absl::Status Wait() override {
    status_.Update(queue_->Finish());
    return status_;
  }

 private:
  struct Sum {
    int64_t* device = nullptr;
    std::vector<int64_t> host;
    int64_t bytes() const { return std::ssize(host) * 8; }
  };

  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Collective> on_host_;
  std::vector<Sum> sums_;
  size_t started_ = 0;
  absl::Status status_;
};

}  // namespace

std::unique_ptr<Collective> NewStagedCollective(Backend& device,
                                                std::unique_ptr<Collective> on_host) {
  return std::make_unique<StagedCollective>(device, std::move(on_host));
}

}  // namespace octavo
