"""The demo, from a built wheel and outside the checkout."""

import re
import shlex
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from scheduler_svc.client import Client
from scheduler_svc.web.pages import STATIC
from tests.client.served import PROGRAM, clean_environment, started
from tests.servers import three_free_ports
from tests.waiting import until

CHECKOUT = Path(__file__).parents[2]
PAGE_FILES = ("index.html", "icon.svg", "css/theme.css", "chart/chart.js")
MARKS = ("closed", "outside", "at_risk")


@pytest.fixture
def installed(tmp_path):
    """The folder of a wheel's installation. Its dependencies are those of the tests."""
    folder = tmp_path / "my programs"
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", folder]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    return folder


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz", trust_env=False, verify=False).is_success


def test_the_commands_that_the_demo_prints_work_as_pasted(installed, tmp_path):
    variables = {"PYTHONPATH": str(installed), "TZ": "Asia/Tokyo"}
    program = installed / "bin" / "scheduler-svc"

    def paste(line):
        environment = clean_environment(**variables)
        return subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)

    port = three_free_ports()
    url = f"http://127.0.0.1:{port}"
    with started([program, "demo", "--port", str(port)], tmp_path, **variables) as (demo, so_far):
        until(lambda: is_ready(url), 90)
        with Client(url, "") as lyon:
            when_ready = {each.scheduling_id for each in lyon.schedulings()}
            until(lambda: "Ctrl-C" in so_far(), 90)
            assert when_ready == {each.scheduling_id for each in lyon.schedulings()}
        ran = [paste(line) for line in so_far().splitlines() if str(program) in line]
        with Client(url, "") as lyon, Client(f"http://127.0.0.1:{port + 2}", "") as geneva:
            planners = [lyon.planner(peer.peer_id) for peer in lyon.peers()]
            series = [each.name for each in geneva.schedulings() if each.occurrences]
            closed = [each.resource for each in lyon.maintenance_windows()]
            until(lambda: any(row.at_risk for row in lyon.heatmap()))
            whole = [row for row in lyon.heatmap(until="+3d") if row.open]
            marks = {row.key: [each for each in MARKS if getattr(row, each)] for row in whole}
        served = {name: httpx.get(f"{url}/static/{name}", trust_env=False).content for name in PAGE_FILES}
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
        assert so_far().startswith(f"Open {url} in a browser")
        assert so_far().endswith("Ctrl-C stops the demo.\n")

    assert [(each.returncode, each.stderr) for each in ran] == [(0, ""), (0, ""), (3, ""), *[(0, "")] * 3]
    resources, nodes, refused, booked, spanning, listed = (each.stdout for each in ran)
    assert all(name in resources for name in ("lyon/gpu", "paris/gpu", "geneva/archive"))
    assert all(ids in resources for ids in ("g[001-016]", "g[049-064]"))
    assert all(text in nodes for text in ("14:12 to", "g[001-004]"))
    assert "paris/gpu is short of 2 gpu from 10:00 to 13:37. Next slot 13:40; earliest 13:37" in refused
    assert "13:37 to 15:37 Asia/Tokyo" in booked
    assert all(name in spanning for name in ("Confirmed", "lyon/cpu", "paris/gpu"))
    assert "Protein folding" in listed
    assert served == {name: (STATIC / name).read_bytes() for name in PAGE_FILES}
    assert (series, closed) == (["Nightly calibration"], ["lyon/cpu"])
    assert marks == {"lyon/cluster": ["outside", "at_risk"], "paris/hpc": ["closed"]}
    load = Counter((each.peer_id, booking.resource_id) for each in planners for booking in each.bookings)
    assert (len(load), min(load.values()) >= 4, load.total() >= 80) == (9, True, True)
    assert paste(f"'{program}' --version").stdout.startswith("scheduler-svc 0.")
    assert (
        str(installed) in paste(f"'{sys.executable}' -c 'import scheduler_svc; print(scheduler_svc)'").stdout
    )


def test_the_commands_in_the_readme_print_what_it_shows(tmp_path):
    def undated(text):
        """Which of Lyon's instances is the freest also depends on the hour."""
        text = re.sub(r"node-\d|bigmem|a100|l40s", "", text)
        return re.sub(r"(\w+day )?\d{4}-\d\d-\d\d|\b[0-9a-f]{24}\b", "", text).split()

    readme = (CHECKOUT / "README.md").read_text("utf-8")
    shown = re.findall(r"^\$ scheduler-svc (.*)\n((?:\w.*\n)+)", readme, re.M)
    port, zone = three_free_ports(), "Asia/Tokyo"  # whose clocks never change
    environment = clean_environment(TZ=zone, SCHEDULER_URL=f"http://127.0.0.1:{port}")
    with started([*PROGRAM, "demo", "--port", str(port)], tmp_path, TZ=zone) as (_, so_far):
        until(lambda: "Ctrl-C" in so_far(), 90)
        printed = [
            subprocess.run(
                [*PROGRAM, *shlex.split(line)], env=environment, capture_output=True, text=True
            ).stdout
            for line, _ in shown
        ]
    assert len(shown) == 3
    assert [undated(each.replace(zone, "Europe/Paris")) for each in printed] == [
        undated(text) for _, text in shown
    ]
