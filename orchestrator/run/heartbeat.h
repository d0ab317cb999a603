#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "orchestrator/run/run_folder.h"

namespace octavo {

// While it lives, a thread writes the run's pulse, and looks for a request to cancel.
class Heartbeat {
 public:
  explicit Heartbeat(const RunFolder& folder);

  void Update(const std::function<void(pb::Pulse&)>& change);
  bool cancelled() const { return cancelled_; }

 private:
  void Beat();

  const RunFolder& folder_;
  std::mutex mutex_;
  pb::Pulse pulse_;
  std::atomic<bool> cancelled_;
  std::jthread thread_;
};

}  // namespace octavo
