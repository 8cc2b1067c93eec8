"""docs/site/prices.md, from a partnership to the monthly bills of two sites."""

from tests.guides.pages import first_example
from tests.guides.terminal import TYPED, Terminal, blocks
from tests.processes import Processes
from tests.waiting import until


def test_each_command_prints_what_the_guide_shows(nats_url, tmp_path):
    (tmp_path / "lyon.yaml").write_text(first_example("site/prices.md", "yaml lyon.yaml"))
    commands = [each for _, _, text in blocks("site/prices.md") for each in TYPED.findall(text)]
    assert len(commands) == 8
    with Processes(tmp_path) as processes:
        lyon, paris = (processes.launch(name, nats=nats_url) for name in ("lyon", "paris"))
        processes.wait()
        terminal = Terminal(tmp_path, LYON=lyon.url, PARIS=paris.url)
        for command, shown in commands:
            terminal.expect(command, shown, code=3 if "the budget is" in shown else 0)
            until(lambda: any(each.get("tariffs") for each in paris.items("/v1/resources")))
