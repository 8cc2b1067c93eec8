"""docs/prices.md, from a partnership to the monthly bills of two sites."""

import re
import shlex

import pytest

from scheduler_svc.cli import main
from tests.guides.pages import DOCS, first_example
from tests.processes import Processes
from tests.waiting import until

COMMAND = re.compile(r"^\$ scheduler-svc (.*)\n((?:[^$`].*\n)*)", re.M)


def test_each_command_prints_what_the_guide_shows(nats_url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lyon.yaml").write_text(first_example("prices.md", "yaml"))
    commands = COMMAND.findall((DOCS / "prices.md").read_text("utf-8"))
    assert len(commands) == 8
    with Processes(tmp_path) as processes:
        lyon, paris = (processes.launch(name, nats=nats_url) for name in ("lyon", "paris"))
        processes.wait()
        for line, shown in commands:
            arguments = shlex.split(line.replace("$LYON", lyon.url).replace("$PARIS", paris.url))
            with pytest.raises(SystemExit) as ended:
                main(arguments)
            assert ended.value.code == (3 if "the budget is" in shown else 0)
            printed = capsys.readouterr().out.replace("\r\n", "\n").strip()
            pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
            assert re.fullmatch(pattern, printed, re.S), printed
            until(lambda: any(each.get("tariffs") for each in paris.items("/v1/resources")))
