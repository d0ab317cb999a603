#include "orchestrator/run/heartbeat.h"

#include <condition_variable>

#include "base/process.h"
#include "worker/executor.h"

namespace octavo {

Heartbeat::Heartbeat(const RunFolder& folder)
    : folder_(folder), pulse_(folder.ReadPulse()), cancelled_(Exists(folder.cancel_request())) {
  pulse_.set_host(HostName());
  thread_ = std::jthread([this](const std::stop_token& stop) {
    constexpr int kLooksPerBeat = 5;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    int64_t turns = 0;
    for (int look = 0; !stop.stop_requested(); ++look) {
      // A step that does not end stops the pulse.
      if (look % kLooksPerBeat == 0) {
        const int64_t before = std::exchange(turns, executor_turns);
        if (turns != before || turns % 2 == 0) Beat();
      }
      cancelled_ = Exists(folder_.cancel_request());
      never.wait_for(lock, stop, std::chrono::milliseconds(1000 / kLooksPerBeat),
                     [] { return false; });
    }
    Beat();
  });
}

void Heartbeat::Update(const std::function<void(pb::Pulse&)>& change) {
  const std::lock_guard lock(mutex_);
  change(pulse_);
}

// Trouble with the disk is for the checkpoints to report.
void Heartbeat::Beat() {
  pb::Pulse copy;
  Update([&](pb::Pulse& pulse) {
    pulse.set_beat(pulse.beat() + 1);
    copy = pulse;
  });
  WriteState(folder_.pulse(), copy).IgnoreError();
}

}  // namespace octavo
