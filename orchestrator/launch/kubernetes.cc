// An MPIJob of Kubeflow's operator, whose launcher pod is the supervisor.
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/hash.h"
#include "base/log.h"
#include "orchestrator/job/writer.h"
#include "orchestrator/launch/hosts.h"
#include "orchestrator/launch/launcher.h"

namespace octavo {
namespace {

constexpr char kGpuResource[] = "nvidia.com/gpu", kResource[] = "mpijobs.kubeflow.org";

std::string MpiJobName(const pb::JobSpec& job) {
  return PlainName(job) + "-" + Checksum(job.output()).substr(0, 8);
}

Words Kubectl(const pb::Submission& submission, const Words& rest) {
  Words words = {"kubectl"};
  if (submission.has_namespace_()) words.push_back("--namespace=" + submission.namespace_());
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

// The job's `pod`, with its first container made ours.
Json WorkerPod(const pb::JobSpec& job) {
  const pb::Launch::Kubernetes& settings = job.launch().kubernetes();
  Json pod = settings.has_pod() ? Json::parse(settings.pod()) : Json::object();
  Json& container = pod["containers"][0];
  container.update({{"name", "octavo"}, {"image", settings.image()}});
  if (job.placement().device() != pb::Placement::CPU)
    container["resources"]["limits"].emplace(kGpuResource, 1);
  // MPI and NCCL need more shared memory than a container gets.
  const Json& mounts = container["volumeMounts"];
  if (std::none_of(mounts.begin(), mounts.end(),
                   [](const Json& mount) { return mount.value("mountPath", "") == "/dev/shm"; })) {
    container["volumeMounts"].push_back({{"name", "octavo-shm"}, {"mountPath", "/dev/shm"}});
    pod["volumes"].push_back({{"name", "octavo-shm"}, {"emptyDir", {{"medium", "Memory"}}}});
  }
  return pod;
}

int GpusOf(const Json& pod) {
  const Json limit =
      pod.value("/containers/0/resources/limits"_json_pointer / kGpuResource, Json(0));
  int count = 0;
  return absl::SimpleAtoi(limit.is_string() ? limit.get<std::string>() : limit.dump(), &count)
             ? count
             : 1;
}

// Ranks start through sshd, which drops the container's variables, so mpirun passes the launcher's.
// Those that describe a pod itself would be wrong for the workers.
Words PassingVariables(const Json& container, Words mpirun) {
  for (const Json& variable : container.value("env", Json::array())) {
    const Json source = variable.value("valueFrom", Json());
    if (!source.contains("fieldRef") && !source.contains("resourceFieldRef"))
      mpirun.insert(mpirun.end(), {"-x", variable.at("name").get<std::string>()});
  }
  return mpirun;
}

absl::StatusOr<Json> MpiJob(const pb::JobSpec& job) {
  const pb::Launch& launch = job.launch();
  const Json worker = WorkerPod(job);
  const int slots = std::max(GpusOf(worker), 1),
            ranks = launch.has_ranks() ? launch.ranks() : slots;
  if (ranks % slots != 0)
    return BadInput("launch.ranks is %d, but each pod has %d GPUs. Make it a multiple of that.",
                    ranks, slots);
  const Json& mounts = worker["containers"][0]["volumeMounts"];
  if (std::none_of(mounts.begin(), mounts.end(), [&](const Json& mount) {
        return !Path(job.output())
                    .lexically_relative(mount.value("mountPath", ""))
                    .string()
                    .starts_with("..");
      }))
    Warn("%s is on none of the volumes of launch.kubernetes.pod, so the pods will not find it.",
         job.output());
  Json supervisor = worker;
  supervisor["containers"] = Json::array({worker["containers"][0]});
  Json& container = supervisor["containers"][0];
  // A quota rejects a pod that states no resources.
  container["resources"] = {{"limits", {{"cpu", "500m"}, {"memory", "1Gi"}}}};
  // Kubernetes would replace $(NAME) in a command.
  const std::string script = SupervisorScript(
      job, TrainingCommand(job, PassingVariables(container, Mpirun(launch, ranks)), "octavo"),
      "octavo");
  container["command"] = {"bash", "-c", absl::StrReplaceAll(script, {{"$", "$$"}})};
  Json metadata = {{"name", MpiJobName(job)}};
  if (launch.kubernetes().has_namespace_())
    metadata["namespace"] = launch.kubernetes().namespace_();
  const auto replicas = [](int count, const char* restart, const Json& pod) {
    return Json{{"replicas", count}, {"restartPolicy", restart}, {"template", {{"spec", pod}}}};
  };
  return Json{
      {"apiVersion", "kubeflow.org/v2beta1"},
      {"kind", "MPIJob"},
      {"metadata", metadata},
      {"spec",
       {{"slotsPerWorker", slots},
        {"mpiImplementation", "OpenMPI"},
        {"launcherCreationPolicy", "WaitForWorkersReady"},
        {"runPolicy", {{"cleanPodPolicy", "Running"}, {"backoffLimit", launch.max_restarts()}}},
        {"mpiReplicaSpecs",
         {{"Launcher", replicas(1, "Never", supervisor)},
          {"Worker", replicas(ranks / slots, "OnFailure", worker)}}}}}};
}

class Kubernetes final : public Launcher {
 public:
  absl::StatusOr<std::string> Describe(const pb::JobSpec& job) const override {
    if (job.launch().kubernetes().image().empty())
      return BadInput(
          "launch.kubernetes.image is missing. Name an image that is built from deploy/.");
    try {
      ASSIGN_OR_RETURN(const Json manifest, MpiJob(job));
      return QuotedYaml(manifest);
    } catch (const Json::exception&) {
      return BadInput(
          "launch.kubernetes.pod is not the spec of a pod. Its containers, volumes and env are "
          "lists of maps.");
    }
  }

  bool AsksForGpus(const pb::JobSpec& job) const override { return GpusOf(WorkerPod(job)) > 0; }

  absl::Status Rehearse(const std::string& manifest) const override {
    return OutputOf({"kubectl", "apply", "--dry-run=server", "-f", "-"}, manifest).status();
  }

  absl::Status Start(const pb::JobSpec& job, const RunFolder& folder, const FileLock& /*lock*/,
                     pb::Submission& submission) const override {
    const Path file = folder.state() / "mpijob.yaml";
    ASSIGN_OR_RETURN(const std::string manifest, Describe(job));
    RETURN_IF_ERROR(WriteFile(file, manifest));
    submission.set_id(MpiJobName(job));
    if (job.launch().kubernetes().has_namespace_())
      submission.set_namespace_(job.launch().kubernetes().namespace_());
    RETURN_IF_ERROR(Remove(submission));
    // The answer is the namespace that the context has chosen.
    ASSIGN_OR_RETURN(
        *submission.mutable_namespace_(),
        OutputOf({"kubectl", "apply", "-f", "-", "-o", "jsonpath={.metadata.namespace}"},
                 manifest));
    return absl::OkStatus();
  }

  absl::StatusOr<Presence> Find(const pb::Submission& submission,
                                const RunFolder& /*folder*/) const override {
    ASSIGN_OR_RETURN(const std::string text,
                     OutputOf(Kubectl(submission, {"get", kResource, submission.id(),
                                                   "--ignore-not-found", "-o", "json"})));
    const Json found = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    const std::string name = "The MPIJob " + submission.id();
    if (!found.is_object()) return Presence{Presence::kGone, name + " has been deleted."};
    const Json conditions = found.value("/status/conditions"_json_pointer, Json::array());
    for (const auto& [type, state] : {std::pair("Succeeded", Presence::kGone),
                                      {"Failed", Presence::kGone},
                                      {"Suspended", Presence::kQueued},
                                      {"Running", Presence::kRunning}}) {
      for (const Json& condition : conditions) {
        if (condition.value("type", "") == type && condition.value("status", "") == "True")
          return Presence{state, state == Presence::kRunning ? ""
                                                             : name + " is " + type + ": " +
                                                                   condition.value("message", "")};
      }
    }
    return Presence{Presence::kQueued, name + " waits for its pods."};
  }

  absl::Status Remove(const pb::Submission& submission) const override {
    return OutputOf(
               Kubectl(submission, {"delete", kResource, submission.id(), "--ignore-not-found"}))
        .status();
  }
};

}  // namespace

const Launcher& KubernetesLauncher() {
  static const Kubernetes kKubernetes;
  return kKubernetes;
}

}  // namespace octavo
