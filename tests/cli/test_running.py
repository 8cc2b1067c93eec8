"""`run`, and the lines that `wait` prints, on a real Slurm and a real Kubernetes control plane."""

import os
import signal
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.client.served import PROGRAM, clean_environment, serving
from tests.servers.programs import kubernetes_programs
from tests.servers.slurm import USER
from tests.waiting import until

WORDS = ["two words", "$(HOME)", "$$", "a;b", "*", "--help", ""]


class Terminal:
    """A user's, at a peer that has a back end."""

    def __init__(self, client, **variables):
        self.client = client
        self.env = clean_environment(SCHEDULER_URL=client.url, **variables)

    def book(self, flags):
        return self.shell(f"{' '.join(PROGRAM)} book {flags}").split()[1]

    def shell(self, line):
        done = subprocess.run(line, shell=True, env=self.env, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def printed_line(self, name):
        return self.shell(f"{' '.join(PROGRAM)} wait {name}").splitlines()[-1]

    @contextmanager
    def running(self, *words):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [*PROGRAM, "run", *words], env=self.env, cwd="/", text=True, **pipes
        ) as process:
            try:
                yield process
            finally:
                process.kill()


def offer(client, kind, grant, nodes, **capacity):
    backend = {"kind": kind, "grants": {"peer:local": grant}}
    instances = [{"id": name, "capacity": capacity} for name in nodes]
    client.put_resource("pool", {"backend": backend, "instances": instances})


def test_on_slurm(slurm, tmp_path):
    with serving(tmp_path, "--slurm") as client:
        offer(client, "slurm", {"users": [USER]}, ["n1", "n2"], cpu=8, memory="16Gi")
        user = Terminal(client, **slurm.env_of(USER))
        start = datetime.now(UTC) + timedelta(seconds=6)
        name = user.book(f"--on local/pool --nodes 2 --at {start:%FT%TZ} --for 10min")
        user.book(f"--on local/pool --nodes 2 --at {client.scheduling(name).end:%FT%TZ} --for 1h")

        script = 'printf "<%s>" "$@" $SLURM_JOB_RESERVATION; echo; exit 7'
        with user.running(name, "--", "sh", "-c", script, "sh", *WORDS) as process:
            out, err = process.communicate(timeout=60)
        reservation = client.scheduling(name).bookings[0].access["slurm_reservation"]
        assert out.splitlines() == ["".join(f"<{word}>" for word in [*WORDS, reservation])] * 2, err
        assert process.returncode == 7

        with user.running(name, "--", "sh", "-c", "echo up; sleep 600") as process:
            assert process.stdout.readline() == "up\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30)
        until(lambda: not slurm.run("squeue", "--noheader").stdout)

        line = user.printed_line(name).replace("job.sh", "--output=/dev/null --wrap 'sleep 600'")
        job = user.shell(line).split()[-1]
        until(lambda: slurm.job(job) == "RUNNING")
        assert (slurm.job(job, "Reservation"), slurm.job(job, "NumCPUs")) == (reservation, "16")


def test_on_slurm_with_gpus_outside_the_default_partition(slurm, tmp_path):
    with serving(tmp_path, "--slurm") as client:
        user = Terminal(client, **slurm.env_of(USER))
        offer(client, "slurm", {"users": [USER]}, ["g1"], cpu=16, memory="16Gi", gpu=4)
        name = user.book("--on local/pool --at now --for 10min")
        with user.running(name, "--", "printenv", "SLURM_GPUS_ON_NODE") as process:
            out, err = process.communicate(timeout=60)
        assert (out, process.returncode) == ("4\n", 0), err


def test_on_kubernetes(kubernetes, tmp_path):
    """No container runs without a kubelet, so the test reports the pod's end in its place."""
    for node in ("n1", "n2"):
        kubernetes.add_node(node, gpu=4)
    with serving(tmp_path, "--kubeconfig", kubernetes.settings["kubeconfig"]) as client:
        offer(client, "kubernetes", {"users": ["alice"]}, ["n1", "n2"], cpu=8, memory="16Gi", gpu=4)
        alice = {"KUBECONFIG": str(kubernetes.kubeconfig("alice")), "HOME": str(tmp_path)}
        user = Terminal(client, PATH=f"{kubernetes_programs()}{os.pathsep}{os.environ['PATH']}", **alice)
        start = datetime.now(UTC) + timedelta(seconds=5)
        name = user.book(f"--on local/pool --nodes 2 --cpu 1.5 --gpu 2 --at {start:%FT%TZ} --for 10min")
        namespace = client.scheduling(name).bookings[0].access["namespace"]
        pods = f"/api/v1/namespaces/{namespace}/pods"

        def bound(process):
            assert process.poll() is None, process.communicate()
            return [pod for pod in kubernetes.named(pods).values() if pod["spec"].get("nodeName")]

        def require_deleted():
            assert all("deletionTimestamp" in pod["metadata"] for pod in kubernetes.named(pods).values())
            kubernetes.call("DELETE", pods, gracePeriodSeconds=0)

        with user.running(name, "--", "true") as process:
            assert "name an image with --image" in process.communicate(timeout=60)[1]

        with user.running(name, "--image", "busybox", "--", "echo", *WORDS) as process:
            until(lambda: bound(process), 60)
            (pod,) = bound(process)
            (container,) = pod["spec"]["containers"]
            assert container["command"] == ["echo", "two words", "$$(HOME)", "$$$$", *WORDS[3:]]
            assert container["resources"]["requests"] == {
                "cpu": "1500m",
                "memory": "0",
                "nvidia.com/gpu": "2",
            }
            ended = {"name": container["name"], "state": {"terminated": {"exitCode": 7}}}
            status = {"status": {"phase": "Failed", "containerStatuses": [ended]}}
            kubernetes.call("PATCH", f"{pods}/{pod['metadata']['name']}/status", status)
            assert process.wait(60) == 7
        require_deleted()

        with user.running(name, "--image", "busybox", "--", "sleep", "600") as process:
            until(lambda: bound(process), 60)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        require_deleted()

        user.shell(user.printed_line(name).replace("IMAGE", "busybox"))
        until(lambda: kubernetes.pods(namespace)["job"])


def test_each_step_of_a_flexible_plan_runs_in_its_own_reservation(slurm, tmp_path):
    with serving(tmp_path, "--slurm") as client:
        offer(client, "slurm", {"users": [USER]}, ["n1", "n2"], cpu=8, memory="16Gi")
        user = Terminal(client, **slurm.env_of(USER))
        steps = [{"id": name, "resource": "local/pool", "duration_s": 600} for name in "ab"]
        start = datetime.now(UTC) + timedelta(seconds=3)
        booked = client.book({"steps": steps}, layout="flexible", start=start)

        run = f"{' '.join(PROGRAM)} run {booked.scheduling_id} --step"
        nodes = {name: user.shell(f"{run} {name} -- printenv SLURMD_NODENAME").strip() for name in "ab"}

        assert nodes == {each.step: each.instance for each in booked.bookings}
