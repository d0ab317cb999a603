#include "kernels/gpu_survey.h"

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/files.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr int kOldestCapability = 75;

std::string CudaVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

std::string Dotted(int version) {
  return absl::StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

bool IsWsl(const HostFacts& host) {
  return absl::StrContains(absl::AsciiStrToLower(host.kernel_release), "microsoft");
}

std::string NoDriver() {
  return IsWsl(ThisHost())
             ? "There is no NVIDIA driver. Under WSL2, install it in Windows, never in Linux."
             : "There is no NVIDIA driver. To use a GPU, install one; a container also needs "
               "--gpus all.";
}

std::string ExplainLoadError(const std::string& error) {
  for (const auto& [file, name] :
       {std::pair("libnvrtc", "NVRTC, with which cuDNN compiles its kernels,"),
        {"libcudnn", "cuDNN 9"},
        {"libcublas", "cuBLAS"},
        {"libnccl", "NCCL 2"}}) {
    if (!absl::StrContains(error, file)) continue;
    return absl::StrFormat(
        "%s cannot be loaded (%s). Install it, or add its folder to LD_LIBRARY_PATH; "
        "PyTorch's pip packages have one under site-packages/nvidia. For the wheel, install its "
        "extra gpu.",
        name, error);
  }
  return "The GPU backend cannot be loaded (" + error + "). Build octavo again on this machine.";
}

absl::StatusOr<GpuLibrary*> LoadBackend(const char* chosen) {
  std::error_code ignored;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const Path path =
      chosen != nullptr ? chosen : program.parent_path().parent_path() / "lib/liboctavo_cuda.so";
  if (!Exists(path)) {
    return BadInput(
        "There is no GPU backend at %s. Build octavo with nvcc on PATH, and with cuDNN 9 and NCCL.",
        path.string());
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return BadInput("%s", ExplainLoadError(dlerror()));
  auto* entry = reinterpret_cast<decltype(&OctavoGpuLibrary)>(dlsym(handle, "OctavoGpuLibrary"));
  GpuLibrary* library = entry != nullptr ? entry(OCTAVO_VERSION) : nullptr;
  if (library != nullptr) {
    const std::string error = library->LoadParts();
    if (error.empty()) return library;
    return BadInput("%s", ExplainLoadError(error));
  }
  return BadInput("%s is not the GPU backend of octavo %s. Install both from one build.",
                  path.string(), OCTAVO_VERSION);
}

// Fills in the usable GPUs, and returns the problem.
std::string ListGpus(GpuSurvey& survey) {
  const GpuVersions versions = survey.library->Versions();
  survey.has_driver = versions.driver > 0;
  if (!survey.has_driver) return NoDriver();
  if (std::string problem = VersionProblem(versions); !problem.empty()) return problem;
  const absl::StatusOr<std::vector<Gpu>> gpus = survey.library->Gpus();
  if (!gpus.ok()) return std::string(gpus.status().message());
  std::string problem;
  for (const Gpu& gpu : *gpus) {
    if (gpu.capability >= kOldestCapability) {
      survey.gpus.push_back(gpu);
      continue;
    }
    problem = absl::StrFormat(
        "The %s has compute capability %.1f, and this build needs %.1f. Use a newer card, or "
        "--device cpu.",
        gpu.name, gpu.capability / 10.0, kOldestCapability / 10.0);
  }
  if (!gpus->empty()) return problem;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr
             ? absl::StrFormat(
                   "CUDA_VISIBLE_DEVICES is '%s', which leaves no GPU. Unset it, or name one.",
                   visible)
             : "The driver finds no GPU. See what nvidia-smi says; under Slurm, ask for "
               "--gpus-per-node.";
}

}  // namespace

GpuSurvey SurveyGpus(bool thorough) {
  const char* chosen = std::getenv("OCTAVO_GPU_BACKEND");
  GpuSurvey survey = {.has_driver =
                          chosen != nullptr || dlopen("libcuda.so.1", RTLD_LAZY) != nullptr};
  if (!survey.has_driver && !thorough) return {.problem = NoDriver()};
  const absl::StatusOr<GpuLibrary*> library = LoadBackend(chosen);
  survey.library = library.value_or(nullptr);
  survey.problem = library.ok() ? ListGpus(survey) : std::string(library.status().message());
  if (!library.ok() && !survey.has_driver) survey.problem = NoDriver() + " " + survey.problem;
  return survey;
}

std::string VersionProblem(const GpuVersions& v) {
  const int cuda = v.runtime / 1000;
  if (v.driver / 1000 < cuda) {
    return absl::StrFormat(
        "The NVIDIA driver supports CUDA %s, and this build needs CUDA %d. Install a driver of the "
        "%d series or later.",
        CudaVersion(v.driver), cuda, cuda >= 13 ? 580 : 525);
  }
  if (v.cudnn_runtime / 1000 != cuda) {
    return absl::StrFormat(
        "The cuDNN that was found is for CUDA %d, and this build is for CUDA %d. Put a cuDNN 9 for "
        "CUDA %d first in LD_LIBRARY_PATH.",
        v.cudnn_runtime / 1000, cuda, cuda);
  }
  // Earlier releases lack parts of the graph API that a build may use, and non-blocking NCCL.
  constexpr int kOldestCudnn = 90800, kOldestNccl = 21800;
  if (v.cudnn < std::min(kOldestCudnn, v.cudnn_built)) {
    return absl::StrFormat(
        "cuDNN %s is too old for this build. Put cuDNN %s first in LD_LIBRARY_PATH.",
        Dotted(v.cudnn), Dotted(v.cudnn_built));
  }
  if (v.nccl < kOldestNccl) {
    return absl::StrFormat(
        "NCCL %s is too old for this build. Put NCCL %s first in LD_LIBRARY_PATH.", Dotted(v.nccl),
        Dotted(v.nccl_built));
  }
  return "";
}

std::string VersionsText(const GpuVersions& v) {
  return absl::StrFormat("CUDA %s, cuDNN %s, cuBLASLt %s, NCCL %s; %s", CudaVersion(v.runtime),
                         Dotted(v.cudnn), Dotted(v.cublas), Dotted(v.nccl),
                         v.driver > 0 ? "a driver for CUDA " + CudaVersion(v.driver) : "no driver");
}

HostFacts ThisHost() {
  utsname system = {};
  uname(&system);
  struct statvfs shared = {};
  statvfs("/dev/shm", &shared);
  return {system.release, static_cast<int64_t>(shared.f_bavail * shared.f_frsize)};
}

std::vector<std::string> HostWarnings(const HostFacts& host, bool several_gpus) {
  constexpr int64_t kEnoughSharedMemory = int64_t{512} << 20;
  std::vector<std::string> warnings;
  if (several_gpus && host.shared_memory_bytes < kEnoughSharedMemory) {
    warnings.push_back(absl::StrFormat(
        "/dev/shm has only %s free, and NCCL may fail to start. Give Docker --shm-size=1g, or "
        "mount an emptyDir with medium Memory there in Kubernetes.",
        ByteSize(host.shared_memory_bytes)));
  }
  if (IsWsl(host)) {
    warnings.emplace_back(
        "This is WSL2, which limits pinned memory and peer access. If NCCL hangs or fails, set "
        "NCCL_P2P_DISABLE=1 and NCCL_SHM_DISABLE=1, or use one rank.");
  }
  return warnings;
}

}  // namespace octavo
