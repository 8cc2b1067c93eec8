"""Debian's Slurm, on which jobs really run. n1 and n2 have 8 cores each, and g1 has 4 stand-in GPUs too.

Slurm's daemons listen on the host's address, so they run in a network namespace that has only loopback.
Its packages are not installed: their files are laid over /usr in a mount namespace. Scripts named after
Slurm's commands enter both, so a program needs only `env` to reach the cluster.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.servers.process import START_TIMEOUT_S, Node, running
from tests.servers.programs import Missing, debian_tree
from tests.waiting import until

NODES = ("g1", "n1", "n2")
USER, OTHER_USER = "daemon", "bin"  # every Debian has them. Tests themselves run as root, Slurm's admin
COMMANDS = ("sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true

# The nodes claim more than this machine has, and nothing confines their jobs.
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none

SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0,sched_min_interval=0
KillWait=1
ReturnToService=2

NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=16384
NodeName=n1 NodeHostname=localhost Port=7001 Features=ib
NodeName=n2 NodeHostname=localhost Port=7002 Features=ib
NodeName=g1 NodeHostname=localhost Port=7003 Features=ib,nvlink ThreadsPerCore=2 Gres=gpu:h100:4
PartitionName=DEFAULT MaxTime=INFINITE State=UP
PartitionName=main Nodes=n[1-2] Default=YES
PartitionName=gpu Nodes=g1
PartitionName=all Nodes=n[1-2],g1
"""

# Commands join the outer namespaces, and keep the machine's /proc. The daemons get their own.
ISOLATE = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with only 127.0.0.1, Slurm resolves no address at all
hostname localhost
mount -t overlay overlay -o "lowerdir=$1/links:$2/usr:/usr" /usr
exec unshare --mount-proc sh -ec "$3" daemons "$1"
"""

DAEMONS = f"""
cd "$1"
export SLURM_CONF="$1/slurm.conf"
for index in 0 1 2 3; do mknod gpu$index c 1 3; done
munged --foreground --force --origin=127.0.0.1 --socket="$1/munge.socket" --key-file="$1/munge.key" \\
    --pid-file="$1/munge.pid" --seed-file="$1/munge.seed" &
until [ -S munge.socket ]; do sleep 0.02; done
slurmctld -D &
until scontrol ping; do kill -0 $!; sleep 0.02; done
for node in {" ".join(NODES)}; do slurmd -D -N $node & done
echo "All daemons have started"
wait
"""


def slurm_files():
    """Raises `Missing` where Slurm cannot run."""
    if sys.platform != "linux" or os.geteuid():
        raise Missing("Slurm's tests need root on Linux, for its namespaces and to run jobs as other users.")
    if lacking := [name for name in ("ip", "unshare", "nsenter", "setpriv") if not shutil.which(name)]:
        raise Missing(f"Slurm's tests need {', '.join(lacking)}: install iproute2 and util-linux.")
    files = debian_tree("slurm", ["slurmctld", "slurmd", "slurm-client", "munge"])
    overlay = ["mount", "-t", "overlay", "overlay", "-o", f"lowerdir={files}/usr:/usr", "/usr"]
    tried = subprocess.run(["unshare", "--net", "--mount", *overlay], capture_output=True, text=True)
    if tried.returncode:
        raise Missing(f"Slurm's tests need namespaces and an overlay mount: {tried.stderr.strip()}")
    return files


class Slurm:
    def __init__(self, node):
        self.folder = node.folder
        self._pid = node.process.pid
        self.env = self.env_of("root")

    def env_of(self, user):
        """The variables with which Slurm's commands run as this user."""
        path = f"{self._write_commands(user)}{os.pathsep}{os.environ['PATH']}"
        return {"PATH": path, "SLURM_CONF": str(self.folder / "slurm.conf")}

    def run(self, *command, user="root", check=True):
        """One of Slurm's commands, with times in seconds since 1970."""
        env = {**self.env_of(user), "TZ": "UTC", "SLURM_TIME_FORMAT": "%s"}
        done = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True, timeout=60)
        assert not (check and done.returncode), f"{command}: {done.stdout}{done.stderr}"
        return done

    def submit(self, *options, user=OTHER_USER, script="sleep 600"):
        """The id of a new batch job."""
        command = "sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script
        return self.run(*command, user=user).stdout.strip()

    def job(self, job_id, field="State"):
        command = "squeue", "--noheader", "--states=all", f"--jobs={job_id}", f"--Format={field}:200"
        return self.run(*command).stdout.strip()

    def reservations(self):
        """By name, each with its fields as Slurm shows them."""
        lines = self.run("scontrol", "--oneliner", "show", "reservations").stdout.splitlines()
        found = (dict(re.findall(r"(\w+)=(.*?) *(?= \w+=|$)", line)) for line in lines)
        return {each["ReservationName"]: each for each in found if each}

    @contextmanager
    def stopped(self):
        """slurmctld takes connections, and answers none."""
        pid = (self.folder / "slurmctld.pid").read_text().strip()
        kill = ["nsenter", f"--pid=/proc/{self._pid}/ns/pid_for_children", "sh", "-c", 'kill -s "$0" "$1"']
        subprocess.run([*kill, "STOP", pid], check=True)
        try:
            yield
        finally:
            subprocess.run([*kill, "CONT", pid], check=True)

    def reset(self):
        if jobs := self.run("squeue", "--noheader", "--format=%A").stdout.split():
            self.run("scancel", *jobs, check=False)
            until(lambda: not self.run("squeue", "--noheader").stdout, START_TIMEOUT_S)
        for name in self.reservations():
            self.run("scontrol", "delete", f"ReservationName={name}", check=False)
        for node in NODES:
            self.run("scontrol", "update", f"NodeName={node}", "State=UNDRAIN", check=False)
        states = "sinfo", "--noheader", "--Node", "--format=%T"
        until(lambda: set(self.run(*states).stdout.split()) == {"idle"}, START_TIMEOUT_S)

    def _write_commands(self, user):
        folder = self.folder / f"commands-{user}"
        if not folder.exists():
            folder.mkdir()
            enter = f'{shutil.which("nsenter")} --target {self._pid} --net --uts --mount --wd="$PWD"'
            become = f"{shutil.which('setpriv')} --reuid {user} --regid $(id -g {user}) --clear-groups"
            for name in COMMANDS:
                (folder / name).write_text(
                    f"#!/bin/sh\nexport SLURM_CONF={shlex.quote(str(self.folder / 'slurm.conf'))}\n"
                    f'exec {enter} {"" if user == "root" else become} /usr/bin/{name} "$@"\n'
                )
                (folder / name).chmod(0o755)
        return folder


@contextmanager
def slurm_cluster(files):
    def make_node(_, folder):
        _prepare(folder, files)
        namespaces = ["--net", "--uts", "--mount", "--pid", "--fork", "--kill-child"]
        script = ["sh", "-ec", ISOLATE, "isolate", folder, files, DAEMONS]
        command = ["setpriv", "--pdeathsig", "KILL", "unshare", *namespaces, *script]
        return Node(command, port=None, url=None, folder=folder, ready_text="All daemons have started")

    with running(1, make_node) as (node,):
        yield Slurm(node)


def _prepare(folder, files):
    folder.chmod(0o755)  # other users read the configuration
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "gres.conf").write_text(f"NodeName=g1 Name=gpu Type=h100 File={folder}/gpu[0-3]\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(32))
    if not any(files.glob("usr/sbin/*-wlm")):  # after 22.05, which had this suffix, cgroups are on by default
        (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
    (folder / "links/sbin").mkdir(parents=True)
    for program in files.glob("usr/sbin/*-wlm"):
        Path(folder, "links/sbin", program.name.removesuffix("-wlm")).symlink_to(program.name)
