"""Runs Slurm's commands, which every version has. No shell is involved."""

import asyncio
import os
import re
from asyncio.subprocess import DEVNULL, PIPE

from scheduler_svc.backends.enforcement.cluster import Rejected
from scheduler_svc.backends.interface import Down

TIMEOUT_S = 15  # Slurm's commands give up by themselves after `MessageTimeout`, by default 10 s

# Variables with these prefixes would filter what is listed or cancelled, or are the service's own secrets.
_WITHHELD = ("SCANCEL_", "SCONTROL_", "SQUEUE_", "SCHEDULER_")
_NO_ANSWER = re.compile(
    r"unable to contact|timed out|connect|communication|socket|transmi|zero bytes|authentication|credential"
    r"|standby|protocol|configuration file|configuration source|try again|temporarily",
    re.IGNORECASE,
)
_OF_NODES = re.compile(r"node|overlap", re.IGNORECASE)
# Each of these can mean a granted user whom Slurm does not know, or that the service may not write.
_OF_USERS = ("Invalid user id", "Access/permission denied", "Unspecified error")


class Commands:
    async def read(self, *command: str) -> str:
        output, complaint = await self.run(*command)
        if complaint:
            raise Down(f"Slurm cannot be read: {complaint}")
        return output

    async def write(self, *command: str) -> None:
        _, complaint = await self.run(*command)
        if not complaint:
            return
        if _NO_ANSWER.search(complaint):
            raise Down(f"Slurm does not answer: {complaint}")
        if complaint in _OF_USERS:
            complaint += " (it must know the granted users, and the service must be root or an operator)"
        raise Rejected(complaint, of_nodes=bool(_OF_NODES.search(complaint)))

    async def run(self, program: str, *arguments: str) -> tuple[str, str | None]:
        """Its output, and its complaint if it failed."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
        env |= {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "LC_ALL": "C"}
        try:
            process = await asyncio.create_subprocess_exec(
                program, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env
            )
        except OSError as error:
            raise Down(f"Slurm's `{program}` cannot be run: {error.strerror}") from None
        try:
            async with asyncio.timeout(TIMEOUT_S):
                output, errors = (each.decode(errors="replace") for each in await process.communicate())
        except TimeoutError:
            raise Down(f"Slurm does not answer within {TIMEOUT_S} s") from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if not process.returncode:
            return output, None
        return output, _reason(errors or output) or f"`{program}` ended with {process.returncode}"


def _reason(errors: str) -> str:
    """Slurm's last word, without the prefixes and the earlier lines, which name the site's files."""
    lines = errors.strip().splitlines()
    last = next((line for line in reversed(lines) if ": " in line), lines[0] if lines else "")
    return last.rpartition(": ")[2].strip()
