"""Find the servers' programs, and fetch into .servers/ those that are missing."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = CHECKOUT / ".servers"


class Missing(Exception):
    """A program is not here and cannot be fetched."""


def mongod():
    return _from_conda_forge("mongodb", ">=8,<9") / "mongod"


def nomad():
    return _from_conda_forge("nomad", ">=1.11,<2") / "nomad"


def kubernetes_programs():
    """The folder that holds the control plane, etcd and kubectl."""
    if sys.platform != "linux":
        raise Missing("Kubernetes' control plane runs only on Linux.")
    return _from_conda_forge("kubernetes-server", ">=1.34,<1.35", "kubernetes-client>=1.34,<1.35", "etcd")


def nats_server():
    return _from_debian("nats-server")


def nginx_program():
    return _from_debian("nginx")


def required(fetch):
    """What `fetch` returns. Where it is missing, the test skips, or fails if `CI` is set."""
    try:
        return fetch()
    except Missing as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def from_npm(name, package):
    """The `node_modules` that the lock file in the folder `package` pins."""
    advice = f"{name} needs Node.js and npm."
    if not (shutil.which("node") and shutil.which("npm")):
        raise Missing(advice)
    prefix, pinned = HOME / name, (package / "package-lock.json").read_text()
    complete = prefix / ".complete"
    with _alone(name):
        if not complete.exists() or complete.read_text() != pinned:
            shutil.copytree(package, prefix, dirs_exist_ok=True)
            _run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], prefix, advice)
            complete.write_text(pinned)
    return prefix / "node_modules"


def _from_debian(name):
    """The program on PATH, or else the one in Debian's package of that name."""
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return Path(found)
    program = HOME / name
    with _alone(name):
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=HOME) as scratch:
                _unpack_debian(name, Path(scratch)).rename(program)
    return program


def _unpack_debian(name, scratch):
    advice = f"Put {name} on PATH: `brew install {name}`, your system's package, or its own release."
    _unpack(["download", name], scratch, advice)
    if not (program := next(scratch.glob(f"root/usr/*bin/{name}"), None)):
        raise Missing(advice)
    return program


def debian_tree(name, packages):
    """The files of these packages, and of those that they need and this machine lacks."""
    tree = HOME / name
    with _alone(name):
        if not tree.exists():
            with tempfile.TemporaryDirectory(dir=HOME) as scratch:
                options = ["-o", f"Dir::Cache::Archives={scratch}", "-o", "Debug::NoLocking=1"]
                install = ["install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"]
                _unpack(
                    [*options, *install, *packages], Path(scratch), f"{name} comes from Debian's packages."
                )
                Path(scratch, "root").rename(tree)
    return tree


def _unpack(download, scratch, advice):
    """Into `scratch/root`. Needs no root, and starts no service."""
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise Missing(advice)
    try:
        _run(["apt-get", *download], scratch, advice)
    except Missing:
        (scratch / "lists" / "partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
        _run([*apt, "update"], scratch, advice)
        _run([*apt, *download], scratch, advice)
    for package in scratch.glob("*.deb"):
        _run(["dpkg", "-x", package, "root"], scratch, advice)


def _from_conda_forge(package, versions, *beside):
    """The folder that holds the package's programs."""
    prefix = HOME / package
    complete = prefix / ".complete"
    with _alone(package):
        if not complete.exists():
            # In a process of its own, since the caller may be inside an event loop.
            command = [sys.executable, "-P", __file__, prefix, package + versions, *beside]
            _run(command, CHECKOUT, f"Cannot fetch {package} from conda-forge.")
            complete.touch()
    return prefix / "bin"


async def _install(prefix, *requirements):
    import rattler

    platform = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], requirements, virtual_packages=platform)
    await rattler.install(packages, prefix, show_progress=False)


def _run(command, folder, advice):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise Missing(f"{done.stderr.strip()}\n{command[0]} ended with {done.returncode}. {advice}")


@contextmanager
def _alone(name):
    HOME.mkdir(exist_ok=True)
    with (HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads sometimes crash an interpreter that shuts down in the usual way
