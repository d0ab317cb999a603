// Where a job's ranks run, and the command that starts them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "proto/job.pb.h"

namespace octavo {

struct Host {
  std::string name;
  int ranks = 0;  // 0 until that is known.
};

// An item of launch.hosts: HOST or HOST:RANKS.
std::optional<Host> ParseHost(const std::string& text);

// The job's hosts. Those without a count of their own share what is left of launch.ranks.
std::vector<Host> HostsOf(const pb::Launch& launch);

// The mpirun command, up to the program. With neither ranks nor hosts, it fills its allocation.
Words Mpirun(const pb::Launch& launch, int ranks, const std::vector<Host>& hosts = {});

// A command that was written at submission, made to pass on what has been set since: by the image,
// the pod or launch.setup.
Words WithVariablesOfThisProcess(Words command);

// An mpirun command and the rest, for the job that is frozen in its run folder.
Words TrainingCommand(const pb::JobSpec& job, Words mpirun, const Path& program = ThisProgram());

}  // namespace octavo
