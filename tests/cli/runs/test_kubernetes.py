"""The MPIJob: field by field, and against a real API server without the operator."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml
from harness import BIN, ENV, ROOT, octavo, report, tensor_bytes
from launching import status, submitted, until
from servers import free_port, serving

KUBERNETES = ["launch.launcher=kubernetes", "launch.kubernetes.image=octavo:cpu"]


def manifest(job, run, sets=()):
    return yaml.safe_load(octavo("submit", job, "-o", run, "--dry-run", sets=sets).stdout)


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def choice(*words):
    return {"type": "string", "enum": list(words)}


ANY, COUNT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}, {"type": "integer"}
REPLICAS = fields(replicas=COUNT, restartPolicy=choice("Never", "OnFailure"), template=ANY)
SPEC = fields(
    ["mpiReplicaSpecs"],
    slotsPerWorker=COUNT,
    mpiImplementation=choice("OpenMPI", "Intel", "MPICH"),
    launcherCreationPolicy=choice("AtStartup", "WaitForWorkersReady"),
    runPolicy=fields(backoffLimit=COUNT, cleanPodPolicy=choice("None", "Running", "All")),
    mpiReplicaSpecs=fields(["Launcher"], Launcher=REPLICAS, Worker=REPLICAS),
)
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "mpijobs.kubeflow.org"},
    "spec": {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "MPIJob", "plural": "mpijobs"},
        "versions": [
            {
                "name": "v2beta1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": fields(spec=SPEC, status=ANY)},
            }
        ],
    },
}


def kubectl(env, *words, document=None, check=True):
    result = subprocess.run(
        ["kubectl", *words], input=json.dumps(document), env=env, capture_output=True, text=True
    )
    assert result.returncode == 0 or not check, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    if not all(map(shutil.which, ["etcd", "kube-apiserver", "kubectl", "openssl"])):
        pytest.skip("needs etcd, kube-apiserver, kubectl and openssl")
    folder, token = tmp_path_factory.mktemp("cluster"), os.urandom(16).hex()
    store, peers, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True)
    (folder / "tokens").write_text(f"{token},test,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    env = ENV | {
        "KUBECONFIG": str(folder / "config"),
        "KUBECACHEDIR": str(folder / "cache"),
        "NO_PROXY": "127.0.0.1",
    }
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peers}",
    ]
    api = [
        "kube-apiserver",
        f"--etcd-servers={store}",
        f"--cert-dir={folder}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--token-auth-file={folder}/tokens",
        "--service-account-issuer=test",
        f"--service-account-key-file={folder}/key",
        f"--service-account-signing-key-file={folder}/key",
        "--disable-admission-plugins=ServiceAccount",
    ]
    with serving(etcd, env), serving(api, env):
        until(lambda: "default" in kubectl(env, "get", "namespaces", check=False))
        kubectl(env, "create", "namespace", "training")
        kubectl(env, "create", "-f", "-", document=DEFINITION)
        kubectl(env, "wait", "--for=condition=Established", "crd/mpijobs.kubeflow.org")
        yield env


def test_the_example_has_what_the_operator_needs(run):
    job = manifest(ROOT / "deploy/mpijob.yaml", run, ["name=9 Très " + "long " * 30])
    assert (job["apiVersion"], job["kind"], job["metadata"]["namespace"]) == (
        "kubeflow.org/v2beta1",
        "MPIJob",
        "training",
    )
    assert re.fullmatch("[a-z][-a-z0-9]{0,62}", job["metadata"]["name"] + "-worker-65535")
    spec = job["spec"]
    launcher, worker = (spec["mpiReplicaSpecs"][role] for role in ("Launcher", "Worker"))
    assert (launcher["replicas"], worker["replicas"], spec["slotsPerWorker"]) == (1, 2, 4)
    assert (
        spec["runPolicy"]["cleanPodPolicy"] == "Running"
        and spec["launcherCreationPolicy"] == "WaitForWorkersReady"
    )
    (starter,), (trainer,) = (part["template"]["spec"]["containers"] for part in (launcher, worker))
    assert "command" not in trainer and trainer["resources"] == {"limits": {"nvidia.com/gpu": 4}}
    assert (
        starter["resources"]["limits"].keys() == {"cpu", "memory"}
        and "mpirun -np 8 --hostfile /etc/mpi/hostfile " in starter["command"][2]
    )
    assert [mount["mountPath"] for mount in trainer["volumeMounts"]] == ["/shared", "/dev/shm"]


def test_bad_settings_are_refused(job):
    for key, message in [
        ("launch.kubernetes.image=null", "image is missing"),
        ("launch.kubernetes.pod={containers: 3}", "not the spec of a pod"),
        ("launch.kubernetes.pod=[]", "must be a map"),
    ]:
        assert (
            message in octavo("submit", job, "--dry-run", sets=[*KUBERNETES, key], status=2).stderr
        )


def test_the_server_accepts_the_job_and_its_pods(env, run):
    pod = (
        "launch.kubernetes.pod={nodeSelector: {a: 'true', b: '1', c: 'on'}, hostIPC: true,"
        " containers: [{env: [{name: A, value: '2'}]}]}"
    )
    for sets in [[], [pod]]:
        job = manifest(ROOT / "deploy/mpijob.yaml", run, sets)
        strictly = ["create", "--dry-run=server", "--validate=strict", "-f", "-"]
        kubectl(env, *strictly, document=job)
        for part in job["spec"]["mpiReplicaSpecs"].values():
            kubectl(
                env,
                *strictly,
                document={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}
                | part["template"],
            )


def test_it_is_applied_followed_and_cancelled(env, job, tmp_path):
    run = tmp_path / 'a, "run"'

    def set_conditions(*kinds):
        conditions = [{"type": kind, "status": "True", "message": "so it is"} for kind in kinds]
        kubectl(
            env,
            "patch",
            name,
            "--type=merge",
            "-p",
            json.dumps({"status": {"conditions": conditions}}),
        )
        return status(run, env)

    with submitted(job, run, sets=KUBERNETES, env=env):
        name = kubectl(env, "get", "mpijobs", "-o", "name").strip()
        assert status(run, env)["state"] == "queued"
        assert set_conditions("Created", "Running")["state"] == "running"
        failed = set_conditions("Running", "Failed")
        assert failed["state"] == "failed" and "so it is" in failed["detail"]
    with submitted(job, run, sets=KUBERNETES, env=env):
        assert status(run, env)["state"] == "queued"
    assert status(run, env)["state"] == "cancelled" and not kubectl(
        env, "get", "mpijobs", "-o", "name"
    )


def test_the_launcher_pods_command_trains_the_job(env, job, tmp_path, finished):
    run = tmp_path / "$(HOME) run"
    (tmp_path / "hostfile").write_text("localhost slots=2\n")
    with submitted(job, run, sets=[*KUBERNETES, "launch.ranks=2", "placement.device=cpu"], env=env):
        (applied,) = json.loads(kubectl(env, "get", "mpijobs", "-o", "json"))["items"]
        *shell, script = applied["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"][
            "containers"
        ][0]["command"]
        # As a kubelet would expand it.
        script = re.sub(
            r"\$(\$|\(HOME\))", lambda found: "$" if found[1] == "$" else "/root", script
        )
        script = script.replace("/etc/mpi", str(tmp_path))
        subprocess.run([*shell, script], env=ENV | {"PATH": f"{BIN}:{ENV['PATH']}"}, check=True)
        assert report("wait", run, env=env)["state"] == "finished"
    assert tensor_bytes(run) == tensor_bytes(finished)
