"""Three hosts in network namespaces of this machine. They reach each other and nothing else."""

import contextlib
import os
import shlex
import shutil
import subprocess

import pytest
from launching import until
from servers import serving

HOSTS = ["host0", "host1", "host2"]
ADDRESS = {name: f"192.0.2.{i + 1}" for i, name in enumerate(HOSTS)} | {"hub": "192.0.2.254"}


class Network:
    """The hosts, and a hub with their bridge, from which jobs are submitted."""

    def __init__(self, folder):
        self.folder = folder
        self.namespace = {name: f"octavo{os.getpid()}-{name}" for name in ADDRESS}

    def ip(self, host, line):
        subprocess.run(["ip", "-n", self.namespace[host], *line.split()], check=True)

    def on(self, host, *command, before="true"):
        """The command as that host runs it, after a line of shell that may mount things."""
        script = f'hostname {host} && mount --bind "$0" /etc/hosts && {before} && exec "$@"'
        enter = [
            "nsenter",
            f"--net=/run/netns/{self.namespace[host]}",
            "unshare",
            "--uts",
            "--mount",
        ]
        return [*enter, "sh", "-c", script, *map(str, [self.folder / "hosts", *command])]

    def run(self, *command, env):
        """Its output, on the hub."""
        done = subprocess.run(
            self.on("hub", *command), env=env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def wire(self):
        lines = [f"{address} {name}\n" for name, address in ADDRESS.items()]
        (self.folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        self.ip("hub", "link add wire type bridge")
        for host in HOSTS:
            self.ip("hub", f"link add {host} type veth peer name wire netns {self.namespace[host]}")
            self.ip("hub", f"link set {host} master wire up")
        for host, address in ADDRESS.items():
            for line in ["link set lo up", f"addr add {address}/24 dev wire", "link set wire up"]:
                self.ip(host, line)

    @contextlib.contextmanager
    def ssh_servers(self, hidden=None):
        """Gives the variables that make Open MPI log in. Only the first host sees `hidden`."""
        sshd = shutil.which("sshd") or pytest.skip("needs the package openssh-server")
        key, client, server = (self.folder / name for name in ("key", "ssh_config", "sshd_config"))
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        (self.folder / "known").write_text("* " + key.with_suffix(".pub").read_text())
        client.write_text(
            f"IdentityFile {key}\nUserKnownHostsFile {self.folder}/known\n"
            "BatchMode yes\nConnectTimeout 3\n"
        )
        server.write_text(
            f"HostKey {key}\nAuthorizedKeysFile {key}.pub\n"
            "StrictModes no\nPasswordAuthentication no\nPidFile none\n"
        )
        with contextlib.ExitStack() as servers:
            for host in HOSTS:
                before = "mount -t tmpfs none /run && mkdir /run/sshd"
                if hidden and host != HOSTS[0]:
                    before += f" && mount -t tmpfs none {shlex.quote(str(hidden))}"
                servers.enter_context(
                    serving(self.on(host, sshd, "-D", "-f", server, before=before))
                )
                login = self.on("hub", "ssh", "-F", client, host, "true")
                until(lambda words=login: subprocess.run(words).returncode == 0, seconds=20)
            yield {
                "OMPI_MCA_plm_rsh_args": f"-F {client}",
                "OMPI_MCA_btl": "tcp,self",
                "OMPI_MCA_mpi_yield_when_idle": "1",
            }


@contextlib.contextmanager
def network_in(folder):
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("needs root, and the package iproute2")
    network = Network(folder)
    folder.mkdir()
    (folder / "hosts").touch()
    try:
        for name in network.namespace.values():
            if subprocess.run(["ip", "netns", "add", name]).returncode != 0:
                pytest.skip("needs network namespaces")
        if subprocess.run(network.on("hub", "true")).returncode != 0:
            pytest.skip("may not enter a network namespace, as in a chroot")
        network.wire()
        yield network
    finally:
        for name in network.namespace.values():
            subprocess.run(["ip", "netns", "delete", name])
