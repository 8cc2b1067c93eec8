"""The HCL job that runners are made from: ours, or the operator's."""

import codecs
from pathlib import Path

from scheduler_svc.backends.nomad.nomad import Json, Nomad, Rejected
from scheduler_svc.backends.nomad.specs import main_task
from scheduler_svc.model.errors import Misconfigured, Refused

DEFAULT = Path(__file__).with_name("runner.hcl")


class Template:
    def __init__(self, nomad: Nomad, path: str | None) -> None:
        self._nomad = nomad
        self._path = Path(path) if path else DEFAULT
        self._hcl = _read(self._path)
        self._parsed: Json | str | None = None  # or what is wrong with it

    async def job(self) -> Json:
        """Only Nomad can parse it, so a fault in it shows after the start."""
        if self._parsed is None:
            self._parsed = await self._parse()
        if isinstance(self._parsed, str):
            raise Refused(f"The template {self._path} is invalid: {self._parsed}", code="template_invalid")
        return self._parsed

    async def _parse(self) -> Json | str:
        try:
            job = await self._nomad.parse(self._hcl)
        except Rejected as rejection:
            if not rejection.invalid:
                raise
            return rejection.text.replace("input.hcl:", "line ")
        groups = job.get("TaskGroups") or []
        if len(groups) != 1 or main_task(groups[0]) is None:
            return 'it needs one group, with one task or a task named "runner"'
        return job


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise Misconfigured(f"Cannot read `nomad_template` {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Misconfigured(f"`nomad_template` {path}, line {line}: it is not UTF-8") from None
