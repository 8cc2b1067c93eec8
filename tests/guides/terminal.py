"""Types a page's commands into bash, as its reader would, and compares what they print with the page."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.client.served import clean_environment, started
from tests.guides.pages import DOCS
from tests.servers import free_port
from tests.servers.process import START_TIMEOUT_S
from tests.waiting import until

BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.M | re.S)
TYPED = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)
LINE = re.compile(r"(?:[^'\n]|'[^']*')+")  # a quoted text may run over several lines
LISTENING = re.compile(r"\bserving\b|Server is ready")


def blocks(page):
    """The language, the file name if it has one, and the text of each example."""
    return BLOCK.findall((DOCS / page).read_text("utf-8"))


class Terminal(ExitStack):
    """A shell in a folder that looks like a clone. The ports that the manual prints become free ones."""

    def __init__(self, folder, **variables):
        super().__init__()
        self.folder = folder
        self._ports = {printed: str(free_port()) for printed in ("8700", "8701", "4222")}
        self.url = self._here("http://127.0.0.1:8700")
        path = f"{Path(sys.executable).parent}:{variables.pop('PATH', os.environ['PATH'])}"
        own = {"SCHEDULER_PORT": self._ports["8700"], "SCHEDULER_URL": self.url, "no_proxy": "127.0.0.1"}
        self.variables = clean_environment(PATH=path, PYTHONPATH=str(DOCS.parent), **own, **variables)
        for name in ("examples", "deploy"):
            (folder / name).symlink_to(DOCS.parent / name)

    def follow(self, page):
        """Save the examples that have a file name, and type those for a shell."""
        for language, name, text in blocks(page):
            if "." in name:
                (self.folder / name).write_text(text)
            elif language == "sh":
                self.type(text)
            elif language == "console":
                for command, shown in TYPED.findall(text):
                    self.expect(command, shown)

    def type(self, lines):
        """Each must succeed. One that ends in `&` is a server, which runs until the terminal closes."""
        for line in LINE.findall(lines):
            if line.endswith("&"):
                self._serve(line.removesuffix("&"))
            else:
                done = self.run(line)
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"

    def expect(self, command, shown, code=0):
        """In `shown`, `...` stands for any text."""
        done = self.run(command)
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
        assert done.returncode == code, f"{command}\n{done.stdout}{done.stderr}"
        assert re.fullmatch(pattern, done.stdout.strip(), re.S), f"{command}\n{done.stdout}"

    def run(self, command):
        """What it exports stays set."""
        exported = self.folder / "exported"
        script = f"{self._here(command)}\ncode=$?; env -0 > {exported}; exit $code"
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        self.variables = dict(each.split("=", 1) for each in exported.read_text().split("\0") if each)
        return done

    def _serve(self, command):
        logs = self.folder / f"server-{len(list(self.folder.glob('server-*')))}"
        logs.mkdir()
        script = f"cd {self.folder}; exec {self._here(command)}"
        _, so_far = self.enter_context(started(["bash", "-c", script], logs, **self.variables))
        until(lambda: LISTENING.search(so_far()), START_TIMEOUT_S)

    def _here(self, command):
        return re.sub(rf"\b({'|'.join(self._ports)})\b", lambda port: self._ports[port[0]], command)
