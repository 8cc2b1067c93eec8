"""Reads an upload in a process of its own, with limits on its time and memory.

A thread would not do: it cannot be stopped inside a parser, and a few lines of loops can fill any memory.
The process takes the upload on its standard input, and prints the imported workflow or the problem.
"""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE

import msgspec

from scheduler_svc.importers.upload import read_upload
from scheduler_svc.model import limits
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid, Problem, TooLarge
from scheduler_svc.model.quantities import spell_bytes
from scheduler_svc.model.upload import Upload
from scheduler_svc.pool import Place

_REFUSED = 3  # the exit code with which a problem is printed
_INSTEAD = "Convert it with `scheduler-svc import`, and upload the result"


async def read_isolated(upload: Upload, place: Place) -> bytes:
    """The JSON of the `ImportedWorkflow`. The process is killed if its caller leaves."""
    # It imports from where this process does, and not from the current folder.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment
    )
    reading = asyncio.ensure_future(process.communicate(msgspec.msgpack.encode(upload)))
    try:
        async with asyncio.timeout(limits.IMPORT_WITHIN_S):
            printed, errors = await place.wait(reading)
    except TimeoutError:
        raise TooLarge(f"It takes over {limits.IMPORT_WITHIN_S} seconds to read. {_INSTEAD}") from None
    finally:
        if process.returncode is None:
            process.kill()
        await reading
    if process.returncode == _REFUSED:
        facts = msgspec.json.decode(printed)
        del facts["title"]
        raise (TooLarge if facts.pop("status") == TooLarge.status else Invalid)(**facts)
    if process.returncode:
        raise RuntimeError(f"The importer ended with {process.returncode}: {errors[-4000:]!r}")
    return printed


def _limit_this_process() -> None:
    if sys.platform == "linux":  # other systems do not enforce a limit on memory
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limits.IMPORT_BYTES,) * 2)
        # The service ends it sooner, unless the service itself was killed.
        resource.setrlimit(resource.RLIMIT_CPU, (2 * limits.IMPORT_WITHIN_S,) * 2)


def _imported(upload: Upload) -> bytes:
    try:
        printed = encode(read_upload(upload))
    except RecursionError:
        raise Invalid("It is nested too deeply", code="malformed") from None
    except MemoryError:
        printed = b""  # the traceback keeps the memory in use until this block ends
    if not printed:
        raise TooLarge(f"It takes over {spell_bytes(limits.IMPORT_BYTES)} of memory to read. {_INSTEAD}")
    if len(printed) > limits.BODY_BYTES:
        raise TooLarge(f"Its workflow is larger than the {spell_bytes(limits.BODY_BYTES)} that a check takes")
    return printed


if __name__ == "__main__":
    _limit_this_process()
    try:
        sys.stdout.buffer.write(_imported(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Upload)))
    except Problem as problem:
        sys.stdout.buffer.write(encode(problem.document()))
        sys.exit(_REFUSED)
