#include "diagnostics/doctor.h"

#include <cstdio>

#include "absl/strings/match.h"
#include "base/process.h"
#include "base/text.h"
#include "diagnostics/self_tests.h"
#include "formats/json.h"
#include "kernels/cpu/isa.h"
#include "worker/assemble.h"

namespace octavo {
namespace {

using Findings = std::vector<Finding>;

constexpr double kPatienceSeconds = 120;

Finding Tested(const std::string& subject, const std::string& what, const absl::Status& status,
               const std::string& fix) {
  if (status.ok()) return {subject, Finding::kOk, what + " passed."};
  return {subject, Finding::kFailed, absl::StrCat(what, " failed: ", status.message(), ". ", fix)};
}

Finding ExamineCpu() {
  const std::unique_ptr<Backend> cpu = NewCpuBackend(nullptr);
  return Tested("CPU", ThisCpu().Name() + "; a test of its convolutions",
                TestConvolutions(*cpu, false, DType::kFloat32, ""),
                "octavo needs AVX2 to be fast. If ONEDNN_MAX_CPU_ISA is set, unset it.");
}

Finding ExamineMpirun() {
  const std::string library = Communicator::Library();
  const std::string theirs = OutputOf({"mpirun", "--version"}, "", 10).value_or("");
  if (theirs.empty()) {
    return {"MPI", Finding::kWarning,
            library + ", but no mpirun on PATH. For several ranks, install that library's."};
  }
  const auto is_open_mpi = [](const std::string& s) {
    return absl::StrContains(s, "Open MPI") || absl::StrContains(s, "OpenRTE");
  };
  if (is_open_mpi(theirs) == is_open_mpi(library))
    return {"MPI", Finding::kOk, library + ", and an mpirun of that kind."};
  return {"MPI", Finding::kFailed,
          absl::StrFormat(
              "octavo uses %s, but the mpirun on PATH is '%s', and would start ranks that cannot "
              "find one another. Put the library's own mpirun first.",
              library, theirs.substr(0, theirs.find('\n')))};
}

absl::Status TestNcclAlone(GpuLibrary& library, Backend& gpu) {
  ASSIGN_OR_RETURN(const std::string id, library.NewCollectiveId());
  ASSIGN_OR_RETURN(const auto nccl, library.NewCollective(id, 0, 1, kPatienceSeconds));
  RETURN_IF_ERROR(TimeSum(gpu, *nccl, 1, 1 << 16).status());
  return nccl->Close();
}

Findings ExamineGpus(const GpuSurvey& survey, pb::Placement::Device device) {
  Findings findings;
  if (survey.library != nullptr) {
    const GpuVersions versions = survey.library->Versions();
    const bool mismatched = survey.has_driver && !VersionProblem(versions).empty();
    findings.push_back(
        {"CUDA", mismatched ? Finding::kFailed : Finding::kOk, VersionsText(versions) + "."});
  }
  for (const Gpu& gpu : survey.gpus) {
    findings.push_back({"GPU", Finding::kOk,
                        absl::StrFormat("%d: %s, %s, compute capability %.1f.", gpu.index, gpu.name,
                                        ByteSize(gpu.memory_bytes), gpu.capability / 10.0)});
  }
  if (!survey.problem.empty()) {
    const bool expected = survey.has_driver || device == pb::Placement::GPU;
    findings.push_back({"GPU",
                        !survey.gpus.empty() ? Finding::kWarning
                        : expected           ? Finding::kFailed
                                             : Finding::kAbsent,
                        survey.problem});
  }
  return findings;
}

Findings TestGpu(GpuLibrary& library, const Assembly& assembly) {
  Worker& worker = *assembly.worker;
  const DType floats = assembly.cluster.ranks(worker.communicator.rank()).bf16() ? DType::kBFloat16
                                                                                 : DType::kFloat32;
  const std::string fix = "Install it whole, for this CUDA, with NVRTC beside it.";
  Findings findings = {Tested("cuDNN", "A test of its convolutions",
                              TestConvolutions(*worker.gpu, false, floats, "cuDNN"), fix),
                       Tested("cuBLASLt", "A test of matrix products",
                              TestConvolutions(*worker.gpu, true, floats, "cuBLASLt"), fix)};
  if (assembly.rules.tuned_kernels) {
    findings.push_back(Tested("kernels", "A test of octavo's own on tensor cores",
                              TestTunedKernels(*worker.gpu),
                              "Runs will do without them, and be slower. Please report it."));
  }
  if (worker.communicator.size() == 1)
    findings.push_back(
        Tested("NCCL", "A sum on one rank", TestNcclAlone(library, *worker.gpu), ""));
  return findings;
}

absl::StatusOr<Finding> TimeAllreduce(const Assembly& assembly) {
  constexpr int64_t kBytes = 32 << 20;
  Worker& worker = *assembly.worker;
  ASSIGN_OR_RETURN(const double seconds, TimeSum(worker.device(), *worker.collective,
                                                 worker.communicator.size(), kBytes));
  const bool by_nccl = OnGpus(assembly.cluster) && !assembly.cluster.shares_gpus();
  return Finding{"allreduce", Finding::kOk,
                 absl::StrFormat("%s over %d ranks by %s: %.1f ms, %.2f GB/s.", ByteSize(kBytes),
                                 worker.communicator.size(), by_nccl ? "NCCL" : "MPI",
                                 1e3 * seconds, kBytes / seconds / 1e9)};
}

// The leader gets each rank's findings, but for those that an earlier rank has too.
absl::StatusOr<Findings> Merged(Communicator& communicator, const Findings& own) {
  Json packed = Json::array();
  for (const Finding& f : own) packed.push_back({f.subject, f.verdict, f.text});
  ASSIGN_OR_RETURN(const std::vector<std::string> ranks, communicator.Gather(JsonText(packed)));
  Findings all;
  std::set<Json> earlier;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const Json records = Json::parse(ranks[rank]);
    for (const Json& record : records) {
      if (earlier.contains(record)) continue;
      all.push_back(
          {record[0], record[1],
           (rank == 0 ? "" : absl::StrCat("Rank ", rank, ": ")) + record[2].get<std::string>()});
    }
    earlier.insert(records.begin(), records.end());
  }
  return all;
}

}  // namespace

absl::StatusOr<Findings> Examine(Communicator& communicator, pb::Placement::Device device) {
  communicator.SetTimeout(kPatienceSeconds);
  Findings own = {ExamineCpu(), communicator.size() > 1
                                    ? Finding{"MPI", Finding::kOk,
                                              Communicator::Library() + ", " +
                                                  Counted(communicator.size(), "rank") + "."}
                                    : ExamineMpirun()};
  const auto add = [&](const Findings& more) { own.insert(own.end(), more.begin(), more.end()); };
  const GpuSurvey survey =
      device == pb::Placement::CPU ? GpuSurvey() : SurveyGpus(/*thorough=*/true);
  add(ExamineGpus(survey, device));

  pb::Placement placement;
  placement.set_device(device);
  ASSIGN_OR_RETURN(const Assembly assembly, Assemble(communicator, 0, placement));
  if (OnGpus(assembly.cluster)) add(TestGpu(*survey.library, assembly));
  if (communicator.size() > 1) {
    for (const std::string& warning : assembly.cluster.warnings())
      own.push_back({"ranks", Finding::kWarning, warning});
    ASSIGN_OR_RETURN(const Finding timing, TimeAllreduce(assembly));
    if (communicator.leads()) own.push_back(timing);
    RETURN_IF_ERROR(assembly.worker->collective->Close());
  } else if (!survey.gpus.empty()) {
    for (const std::string& warning : HostWarnings(ThisHost(), survey.gpus.size() > 1))
      own.push_back({"host", Finding::kWarning, warning});
  }
  return Merged(communicator, own);
}

}  // namespace octavo
