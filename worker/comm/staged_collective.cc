#include "worker/comm/staged_collective.h"

#include <vector>

namespace octavo {
namespace {

class StagedCollective final : public Collective {
 public:
  StagedCollective(Backend& device, std::unique_ptr<Collective> on_host)
      : queue_(device.NewQueue(Backend::QueueKind::kStream)), on_host_(std::move(on_host)) {}

  void Follow(Queue& queue) override { queue_->Follow(queue); }

  // Only notes the sum: fetching it here would keep the host from launching the rest of the step.
  void StartSum(void* values, int64_t count, DType dtype) override {
    if (started_ == sums_.size()) sums_.emplace_back();
    Sum& sum = sums_[started_++];
    sum.device = values;
    sum.dtype = dtype;
    sum.host.resize(count * SizeOf(dtype));
  }

  void Poll() override {}

  void Join(Queue& queue) override {
    const std::span sums(sums_.data(), std::exchange(started_, 0));
    for (Sum& sum : sums) {
      queue_->Download(sum.host.data(), sum.device, sum.bytes());
      status_.Update(queue_->Finish());
      on_host_->StartSum(sum.host.data(), sum.bytes() / SizeOf(sum.dtype), sum.dtype);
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
    void* device = nullptr;
    DType dtype = DType::kInt64;
    std::vector<char> host;
    int64_t bytes() const { return std::ssize(host); }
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
