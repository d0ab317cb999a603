"""Real ssh and a real Slurm, on hosts in network namespaces."""

import contextlib
import json
import os
import shutil

import pytest
import yaml
from harness import BIN, ENV, OPEN_MPI, command, octavo, report, simulated, summary, tensor_bytes
from launching import ENDLESS, RANK, is_training, processes, status, until
from network import ADDRESS, HOSTS, network_in
from servers import serving

pytestmark = pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")


@pytest.fixture
def network(tmp_path):
    with network_in(tmp_path / "network") as made:
        yield made


def variables_of_ranks(run, count):
    found = [env for env in processes(run, "train").values() if RANK in env]
    return len(found) == count and found


def test_a_job_goes_on_without_a_host_that_is_cut_off(network, job, run, tmp_path):
    run.mkdir()
    with network.ssh_servers(hidden=run) as variables:
        launch = {"hosts": HOSTS, "timeout_seconds": 8, "threads": 1, "env": variables}
        sets = ["train.stages.0.steps=400", f"launch={json.dumps(launch)}"]
        network.run(*command("submit", job, sets=sets), env=ENV)
        try:
            until(lambda: is_training(run, beyond=20))
            assert "3 ranks" in status(run)["devices"]
            network.ip("hub", "link set host2 down")
            assert report("wait", run)["restarts"] == 1
        finally:
            octavo("cancel", run)
    log = octavo("logs", run).stdout
    assert "No word from rank 2 on host2" in log and "The host host2 is left out" in log
    assert summary(run)["ranks"] == 2
    octavo("train", job, "-o", tmp_path / "calm", sets=sets)
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "calm")


def test_an_mpijobs_ranks_get_the_pods_variables_through_ssh(network, job, run, tmp_path):
    of_pod = {"NCCL_SOCKET_IFNAME": "wire", "GREETING": "two words"}
    of_image = {
        "NCCL_DEBUG": "WARN",
        "LD_LIBRARY_PATH": f"{tmp_path}:{ENV.get('LD_LIBRARY_PATH', tmp_path)}",
    }
    pod = {
        "containers": [{"env": [{"name": name, "value": value} for name, value in of_pod.items()]}]
    }
    launch = {"launcher": "kubernetes", "ranks": 2, "kubernetes": {"image": "octavo", "pod": pod}}
    sets = [ENDLESS, "placement.device=cpu", f"launch={json.dumps(launch)}"]
    manifest = yaml.safe_load(octavo("submit", job, "--dry-run", sets=sets).stdout)
    (container,) = manifest["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"]
    *shell, script = container["command"]
    script = script.replace("$$", "$").replace("/etc/mpi", str(tmp_path))
    (tmp_path / "hostfile").write_text("host0 slots=1\nhost1 slots=1\n")
    octavo("train", job, "--stop-at-step", 1, sets=sets, status=75)
    with network.ssh_servers() as variables:
        env = ENV | variables | of_pod | of_image | {"PATH": f"{BIN}:{ENV['PATH']}"}
        with serving(network.on("hub", *shell, script), env):
            until(lambda: status(run)["step"] > 1)
            for own in until(lambda: variables_of_ranks(run, 2)):
                assert "SSH_CONNECTION" in own
                assert own.items() >= (of_pod | of_image).items()
            octavo("cancel", run)


@contextlib.contextmanager
def slurm_on(network, env):
    """Two nodes, each with eight cores and two stand-ins for GPUs."""
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("needs the packages munge, slurmctld, slurmd and slurm-client")
    folder = network.folder
    (folder / "key").write_bytes(os.urandom(64))
    (folder / "key").chmod(0o600)
    (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost=hub({ADDRESS["hub"]})
        AuthInfo=socket={folder}/munge,cred_expire=5
        SlurmUser=root
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool-%n
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/%n.pid
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        GresTypes=gpu
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        SlurmdParameters=config_overrides
        NodeName=host[0-1] CPUs=8 Gres=gpu:2
        PartitionName=main Nodes=ALL Default=YES
    """)
    env = env | {"SLURM_CONF": str(folder / "slurm.conf"), "OMPI_MCA_btl": "tcp,self"}
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    with contextlib.ExitStack() as servers:
        servers.enter_context(
            serving(["munged", "-F", "--force", f"--socket={folder}/munge", *files])
        )
        until((folder / "munge").exists)
        for host, server in [("hub", "slurmctld"), ("host0", "slurmd"), ("host1", "slurmd")]:
            servers.enter_context(serving(network.on(host, server, "-D"), env))
        until(lambda: network.run("sinfo", "-h", "-o", "%T", env=env) == "idle\n", seconds=40)
        yield lambda *words: network.run(*words, env=env)


TWO_NODES = "launch={launcher: slurm, ranks: 4, threads: 1, slurm: {nodes: 2, gpus-per-node: 2}}"


def test_slurm_spreads_the_ranks_as_the_gpus_and_a_requeue_resumes(network, job, run):
    def step():
        now = json.loads(on_hub(*command("status", run, "--json")))
        assert now["exit"] is None, now
        return now["step"]

    with slurm_on(network, simulated(gpus=2)) as on_hub:
        sets = [TWO_NODES, ENDLESS, "checkpoint.every_steps=null"]
        number = json.loads(on_hub(*command("submit", job, "--json", sets=sets)))["id"]
        try:
            until(step)
            on_own_node = [env["OMPI_COMM_WORLD_LOCAL_SIZE"] for env in variables_of_ranks(run, 4)]
            assert on_own_node == ["2"] * 4
            on_hub("scancel", "--batch", "--signal=USR1", number)
            until(lambda: "Resuming at step" in (run / "train.log").read_text())
            stopped_at = report("inspect", run)["step"]
            until(lambda: step() > stopped_at)
        finally:
            on_hub(*command("cancel", run))
    log = (run / "train.log").read_text()
    assert f"Resuming at step {stopped_at}," in log and "GPU" in log and "share" not in log


def test_a_job_that_asks_slurm_for_gpus_does_not_train_on_cpus(network, job, run):
    with slurm_on(network, ENV) as on_hub:
        on_hub(*command("submit", job, sets=[TWO_NODES, "launch.env={CUDA_VISIBLE_DEVICES: -1}"]))
        until(lambda: json.loads(on_hub(*command("status", run, "--json")))["exit"] is not None)
    now = status(run)
    assert (now["exit"], now["step"]) == (2, 0) and "placement.device to cpu" in now["detail"]
