"""docs/pipelines.md."""

import json
import re
import shlex

import nats
import pytest

from scheduler_svc.cli import main
from tests.client.served import serving
from tests.flexible.test_flexible import chain
from tests.guides.pages import DOCS
from tests.guides.test_prices import COMMAND
from tests.processes import Processes
from tests.released.test_clusters import offer


def test_each_command_prints_what_the_guide_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    (tmp_path / "examples").symlink_to(DOCS.parent / "examples")
    commands = COMMAND.findall((DOCS / "pipelines.md").read_text("utf-8").replace("\n\n$", "\n$"))
    assert len(commands) == 4
    with serving(tmp_path) as client:
        for line, shown in commands:
            with pytest.raises(SystemExit) as ended:
                main([*shlex.split(line), "--url", client.url])
            printed = capsys.readouterr().out.strip()
            pattern = ".*".join(map(re.escape, re.split(r"(?<!\S)\.\.\.(?!\S)", shown.strip())))
            assert ended.value.code == 0
            assert re.fullmatch(pattern, printed, re.S), printed
    assert "train-large" in (tmp_path / "plan.svg").read_text()


async def test_output_takes_its_time_between_two_sites_on_nats(nats_url, tmp_path):
    with Processes(tmp_path) as processes:
        lyon, paris = (
            processes.launch(name, nats=nats_url, env={"SCHEDULER_BANDWIDTH": bandwidth})
            for name, bandwidth in (("lyon", "10GB"), ("paris", "1GB"))
        )
        processes.wait()
        pools = [offer(each, lyon, [{"id": "a", "capacity": {"gpu": 8}}]) for each in (lyon, paris)]
        workflow = {"steps": chain(*pools, output="600GB")}
        body = {"workflow": workflow, "layout": "flexible", "start": "2100-01-04T10:00:00Z"}
        async with await nats.connect(nats_url) as bus:
            reply = await bus.request("scheduler.v1.api.lyon.ci.check", json.dumps(body).encode(), 10)
    held = json.loads(reply.data)
    assert held["end"] == "2100-01-04T12:10:00Z"
    assert [(each["from"], each["to"]) for each in held["transfers"]] == [("lyon", "paris")]
